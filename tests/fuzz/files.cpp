// The table of targets, and those whose parsers give no graph.
#include "formats/checkpoint/adapter_config.h"
#include "formats/checkpoint/config.h"
#include "formats/safetensors.h"
#include "formats/samples/npz.h"
#include "formats/sniff.h"
#include "formats/torch_save.h"
#include "fuzz/targets.h"
#include "import/import.h"

namespace ptec::fuzz {
namespace {

template <class Action>
void unless_refused(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    error.describe();
  }
}

// Reads each element, so that the sanitizer sees any that lie outside the file.
void touch(const StoredTensor& tensor) {
  tensor.storage->checksum();
  if (!is_complex(tensor.dtype) && product(tensor.sizes) <= 1 << 16)
    hash_bytes(stored_constant(tensor).load().bytes().span());
}

void unzip(const Bytes& file) {
  unless_refused([&] {
    const pt2::Program program = pt2::read(file);
    for (const auto& [name, weight] : program.weights)
      if (weight.tensor) touch(*weight.tensor);
    for (const StoredTensor& example : program.example_inputs) touch(example);
  });
  wrong_kind(file, "wanted", "").describe();
  zip::Archive archive(file);
  for (const zip::Entry& entry : archive.entries()) {
    unless_refused([&] { hash_bytes(archive.storage(entry)->load().span()); });
    unless_refused([&] { sniff(archive.nested(entry)); });
  }
}

// The pickle, in an archive without checksums whose storages 0 to 3 have 256 bytes each.
Bytes as_torch_save(const Bytes& pickle) {
  std::string entries, directory;
  const auto number = [](uint32_t value) { return std::string(reinterpret_cast<const char*>(&value), 4); };
  const auto add = [&](const std::string& name, std::string_view data) {
    const std::string sizes = number(data.size()) + number(data.size()) + number(name.size());
    directory += "PK\1\2" + std::string(16, 0) + sizes + std::string(10, 0) + number(entries.size()) + name;
    entries += "PK\3\4" + std::string(14, 0) + sizes + name + std::string(data);
  };
  add("a/data.pkl", pickle.text());
  for (int key = 0; key < 4; ++key) add(fmt::format("a/data/{}", key), std::string(256, 1));
  return Bytes::copy_of(bytes_of(entries + directory + "PK\5\6" + number(0) + number(5 << 16 | 5) +
                                 number(directory.size()) + number(entries.size()) + std::string(2, 0)));
}

void unpickle(const Bytes& pickle) {
  TorchSave saved{zip::Archive(as_torch_save(pickle))};
  std::vector<const pickle::Value*> found{&saved.root()};
  // A value may contain itself.
  for (size_t k = 0; k < std::min<size_t>(found.size(), 64); ++k) {
    const pickle::Value& value = *found[k];
    found.insert(found.end(), value.items.begin(), value.items.end());
    for (const auto& [key, item] : value.pairs) found.push_back(item);
    for (const pickle::Value* item : {value.find("weight"), value.find(0)})
      if (item) found.push_back(item);
    if (!TorchSave::is_tensor(value)) continue;
    unless_refused([&] {
      if (const std::optional<StoredTensor> tensor = saved.tensor(value)) return touch(*tensor);
      for (const auto& [name, part] : saved.parts(value)) touch(part);
    });
  }
}

void read_numpy(const Bytes& file) {
  if (sniff(file) == FileKind::npy) return touch(npz::read_array(file));
  for (const auto& [name, array] : npz::read(file)) touch(array);
}

void read_safetensors(const Bytes& file) {
  // A mutation of the header would seldom mend the length before it, so a text is the header of 256 bytes of data.
  const uint64_t length = file.size();
  const std::string whole =
      std::string(reinterpret_cast<const char*>(&length), 8) + std::string(file.text()) + std::string(256, 1);
  for (const auto& [name, tensor] :
       safetensors::read(file.text().starts_with('{') ? Bytes::copy_of(bytes_of(whole)) : file))
    touch(tensor);
}

void read_settings(const Bytes& json) {
  unless_refused([&] { checkpoint::read_config(json.text()); });
  const checkpoint::AdapterConfig adapter = checkpoint::read_adapter_config(json.text());
  const std::string module = "model.layers.0.self_attn.q_proj";
  if (adapter.targets(module) || adapter.saves(module)) adapter.scale(module);
}

constexpr Target all_targets[] = {
    {"zip", Target::slots, unzip},
    {"pickle", Target::bytes, unpickle},
    {"npz", Target::bytes, read_numpy},
    {"safetensors", Target::tokens, read_safetensors},
    {"config", Target::tokens, read_settings},
    {"sizes", Target::tokens, work_out_size},
    {"export", Target::tokens, import_export},
    {"program", Target::slots, import_pte},
    {"payload", Target::slots, import_payload},
    {"partition", Target::slots, run_partition},
    {"statistics", Target::slots, quantize_with, recorded_statistics},
    {"text", Target::tokens, parse_text},
};

}  // namespace

void Target::operator()(ByteSpan input) const {
  unless_refused([&] { parse(Bytes::copy_of(input)); });
}

std::span<const Target> targets() { return all_targets; }

}  // namespace ptec::fuzz

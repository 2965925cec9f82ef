// Files of arrays, and their text.
#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "base/json.h"
#include "formats/safetensors.h"
#include "formats/samples/npz.h"
#include "formats/samples/saved_tensors.h"
#include "formats/sniff.h"
#include "import/import.h"
#include "runtime/ports.h"

namespace ptec::inline runtime {
namespace {

using NamedTensors = std::vector<std::pair<std::string, StoredTensor>>;

// A reader sees only one of the archives that were saved to an open file in turn.
void require_one_archive(const Bytes& file, const zip::Archive& archive) {
  constexpr std::string_view entry_mark = "PK\3\4", end_mark = "PK\5\6";
  constexpr size_t end_size = 22;
  if (archive.entries().empty()) return;
  const auto [first, last] = std::ranges::minmax(archive.entries(), {}, &zip::Entry::header_offset);
  const std::string_view before = file.text().substr(0, first.header_offset);
  const std::string_view after = file.text().substr(last.header_offset + last.packed_size);
  for (const std::string_view outside : {before, after})
    for (size_t at = outside.find(end_mark); at != std::string_view::npos; at = outside.find(end_mark, at + 1))
      if (const size_t next = outside.data() - file.text().data() + at + end_size;
          next < file.size() && file.text().substr(next).starts_with(entry_mark))
        throw Error("it is several archives, one after another")
            .help("save each in a file of its own, or save a list of them all at once");
}

NamedTensors read_zip(const Bytes& file) {
  zip::Archive archive(file);
  require_one_archive(file, archive);
  return sniff(archive) == FileKind::torch_save ? read_saved_tensors(std::move(archive)) : npz::read(file);
}

NamedTensors read_npy(const Bytes& file) {
  NamedTensors tensors;
  for (const StoredTensor& array : npz::read_appended(file)) tensors.emplace_back("", array);
  return tensors;
}

NamedTensors read_by_content(const Bytes& file) {
  const FileKind kind = sniff(file);
  if (kind == FileKind::zip) return read_zip(file);
  if (kind == FileKind::npy) return read_npy(file);
  if (kind == FileKind::torch_save)
    throw Error("the file is a state_dict or other object in the format that torch.save had before PyTorch 1.6")
        .help("if it holds inputs, load it and save it again");
  if (kind != FileKind::safetensors)
    throw wrong_kind(file, "a .npz, .npy, .safetensors or .pt file", "save the arrays with numpy.savez(path, *arrays)");
  // The format keeps no order, and this one puts arr_2 before arr_10.
  NamedTensors tensors = safetensors::read(file);
  std::ranges::sort(tensors, {}, [](const auto& entry) { return std::pair(entry.first.size(), entry.first); });
  return tensors;
}

Arrays read_with(const std::string& path, NamedTensors (*read)(const Bytes&)) {
  const Bytes file = map_file(path);
  return within(path, [&] {
    Arrays arrays;
    for (const auto& [name, stored] : read(file)) {
      require(!is_complex(stored.dtype), "the array {}is complex", name.empty() ? name : name + ' ');
      // A copy, so that the caller may keep it while the file is written again.
      arrays.push_back(array_of(name, stored_constant(stored).load().clone()));
    }
    return arrays;
  });
}

}  // namespace

Arrays read_arrays(const std::string& path) { return read_with(path, read_by_content); }
Arrays read_npz(const std::string& path) { return read_with(path, npz::read); }

void write_npz(const std::string& path, const Arrays& arrays) {
  Tensors tensors;
  std::vector<npz::Array> views;
  for (const Array& array : arrays) {
    const Tensor& x =
        tensors.emplace_back(tensor_of(array).cast(array.dtype == DType::bf16 ? DType::f32 : array.dtype));
    views.push_back({x.dtype(), x.sizes(), x.bytes().span()});
  }
  npz::write(path, views);
}

std::string to_string(const Array& array) {
  constexpr int64_t shown = 8;
  const Tensor x = tensor_of(array);
  std::vector<double> first(std::min(x.count(), shown));
  x.read<double>(0, 1, first);
  std::string text = fmt::format("{}: {}", printable(array.name), Type{x.dtype(), shape_of(x.sizes())});
  for (const double value : first)
    text += is_float(x.dtype()) ? fmt::format(" {:.5g}", value) : fmt::format(" {:.0f}", value);
  return x.count() > shown ? text + " ..." : text;
}

std::string to_json(const Array& array, bool with_values) {
  JsonValue all{{"name", array.name}, {"dtype", to_string(array.dtype)}, {"sizes", array.sizes}};
  if (!with_values) return json_text(all);
  const auto real = [](double value) -> JsonValue {
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
    return value;
  };
  const Tensor x = tensor_of(array);
  all["values"] = is_float(x.dtype()) ? json_array(x.values<double>(), real) : JsonValue(x.values<int64_t>());
  return json_text(all);
}

}  // namespace ptec::inline runtime

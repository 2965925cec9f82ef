#include "formats/checkpoint/adapter.h"

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "formats/sniff.h"
#include "formats/torch_save.h"

namespace ptec::checkpoint {
namespace {

using NamedTensors = std::vector<std::pair<std::string, StoredTensor>>;

constexpr const char* table_module = "model.embed_tokens";
constexpr const char* head_module = "lm_head";
constexpr const char* table_weight = "model.embed_tokens.weight";
constexpr const char* head_weight = "lm_head.weight";
constexpr size_t longest_tensor_name = 256;

struct LoraPart {
  std::string_view suffix;
  std::optional<StoredTensor> Lora::* member;
};
constexpr LoraPart lora_parts[] = {{".lora_A.weight", &Lora::a},
                                   {".lora_B.weight", &Lora::b},
                                   {".lora_embedding_A", &Lora::a},
                                   {".lora_embedding_B", &Lora::b},
                                   {".lora_B.bias", &Lora::bias},
                                   {".lora_magnitude_vector", &Lora::magnitude},
                                   {".lora_magnitude_vector.weight", &Lora::magnitude}};

NamedTensors read_state_dict(const Bytes& file) {
  if (sniff(file) != FileKind::zip) throw wrong_kind(file, "a zip from torch.save", merge_route);
  TorchSave saved{zip::Archive(file)};
  NamedTensors tensors;
  for (const auto& [key, value] : saved.root().pairs) {
    const std::optional<StoredTensor> tensor = TorchSave::is_tensor(*value) ? saved.tensor(*value) : std::nullopt;
    if (!tensor) throw Error("its entry {:.80} is no plain tensor", key->text).help("{}", merge_route);
    tensors.emplace_back(key->text, *tensor);
  }
  return tensors;
}

bool fills_its_storage(const StoredTensor& tensor) {
  return tensor.offset == 0 && tensor.strides == contiguous_strides(tensor.sizes) &&
         tensor.storage->size() == product(tensor.sizes) * byte_size(tensor.dtype);
}

bool same_contents(const StoredTensor& a, const StoredTensor& b) {
  return a.dtype == b.dtype && a.sizes == b.sizes && a.storage->checksum() == b.storage->checksum();
}

Error misplaced(const std::string& name, std::string_view why) {
  return Error("its tensor {:.200} {}", name, why)
      .help("check that this is the adapter's base; if so, {}", merge_route);
}

class AdapterPlacer {
 public:
  AdapterPlacer(const AdapterConfig& config, Checkpoint& checkpoint) : config_(config), checkpoint_(checkpoint) {}

  void run(const NamedTensors& tensors) {
    if (tensors.empty()) throw Error("it holds no tensors").help("save the adapter again");
    for (const auto& [name, tensor] : tensors) place(name, tensor);
    for (const auto& [module, lora] : checkpoint_.loras) check_whole(module, lora);
    if (checkpoint_.config.tied) settle_tie();
    for (const auto* changed : {&replaced_, &copies_})
      for (const auto& [name, tensor] : *changed) checkpoint_.tensors[name] = tensor;
    settle_vocabulary();
  }

 private:
  void place(std::string name, const StoredTensor& tensor) {
    constexpr std::string_view wrapper = "base_model.model.";
    if (name.starts_with(wrapper)) name.erase(0, wrapper.size());
    if (name.size() > longest_tensor_name) throw misplaced(name, "has no place in the base");
    if (!decoder_name(name, checkpoint_.config.multimodal)) return;
    for (const LoraPart& part : lora_parts)
      if (name.ends_with(part.suffix)) return place_factor(name, part, tensor);
    place_whole(name, tensor);
  }

  // The settings speak of a module by the name that the adapter has for it, which this turns into the decoder's.
  std::string plain_name(const std::string& name) const {
    return decoder_name(name, checkpoint_.config.multimodal).value_or(name);
  }
  bool base_has(const std::string& name) const {
    return checkpoint_.tensors.contains(name) || (name == head_weight && checkpoint_.config.tied);
  }

  void place_factor(const std::string& name, const LoraPart& part, const StoredTensor& tensor) {
    const std::string named = name.substr(0, name.size() - part.suffix.size()), module = plain_name(named);
    const bool is_table = module == table_module, is_head = module == head_module;
    const bool is_for_table = part.suffix.starts_with(".lora_embedding");
    const bool suits = is_table ? is_for_table || part.member == &Lora::magnitude
                                : !is_for_table && (is_head || module.ends_with("_proj"));
    if (!suits || !base_has(module + ".weight")) throw misplaced(name, "has no place in the base");
    if (!config_.targets(named) && !(config_.keeps_tie && (is_table || is_head)))
      throw misplaced(name, "is for a module that adapter_config.json does not target");
    Lora& lora = checkpoint_.loras[module];
    if (lora.*part.member) throw misplaced(name, "is there twice");
    lora.*part.member = tensor;
    lora.for_table = is_table;
    lora.scale = config_.scale(named);
    const double rank = config_.rank.of(named);
    if (part.member == &Lora::a && (tensor.sizes.size() != 2 || static_cast<double>(tensor.sizes[0]) != rank))
      throw misplaced(
          name, fmt::format("is [{}], but adapter_config.json gives it a rank of {}", join(tensor.sizes, ","), rank));
  }

  // A trained bias, a resized table, or a weight of one of the modules_to_save.
  void place_whole(const std::string& name, const StoredTensor& tensor) {
    const size_t dot = std::min(name.rfind('.'), name.size());
    std::string module = name.substr(0, dot);
    const auto strip = [&](std::string_view wrapper) {
      const bool found = module.ends_with(wrapper);
      if (found) module.resize(module.size() - wrapper.size());
      return found;
    };
    const bool is_original = strip(".base_layer") || strip(".original_module");
    const bool is_copy = !is_original && (strip(".modules_to_save") || config_.saves(module));
    const std::string plain = plain_name(module + name.substr(dot));
    if (!base_has(plain)) throw misplaced(name, "has no place in the base");
    if (!fills_its_storage(tensor)) throw misplaced(name, "is a view of another");
    const auto [earlier, fresh] = (is_copy ? copies_ : replaced_).emplace(plain, tensor);
    if (!fresh && !same_contents(earlier->second, tensor)) throw misplaced(name, "is there twice");
  }

  void check_whole(const std::string& module, const Lora& lora) const {
    const auto expect = [&](std::string_view part, bool present, bool wanted) {
      if (present != wanted)
        throw Error("it has {} {} for {}, though adapter_config.json calls for {}", present ? "a" : "no", part, module,
                    wanted ? "one" : "none")
            .help("if the two files belong together, {}", merge_route);
    };
    expect("lora_A", lora.a.has_value(), true);
    expect("lora_B", lora.b.has_value(), true);
    expect("lora_magnitude_vector", lora.magnitude.has_value(), config_.dora);
    expect("lora_B.bias", lora.bias.has_value(), config_.lora_bias && !lora.for_table);
  }

  // The one weight that these tensors have for a tied table and head, if any.
  static std::optional<StoredTensor> tied_weight(const std::map<std::string, StoredTensor>& tensors) {
    const auto table = tensors.find(table_weight), head = tensors.find(head_weight);
    if (table == tensors.end()) return head == tensors.end() ? std::nullopt : std::optional(head->second);
    if (head != tensors.end() && !same_contents(table->second, head->second))
      throw Error("{} is not the embedding, to which config.json ties it", head_weight)
          .help("set tie_word_embeddings to false in the base's config.json");
    return table->second;
  }

  // A new value for the tied weight is for both. A copy or an update is for its own module alone, which unties them.
  void settle_tie() {
    const bool updates_table = checkpoint_.loras.contains(table_module);
    const bool updates_head = checkpoint_.loras.contains(head_module);
    const bool copies = copies_.contains(table_weight) || copies_.contains(head_weight);
    if (config_.keeps_tie && updates_table != updates_head)
      throw Error("it adapts only one of the tied table and head, though ensure_weight_tying is set")
          .help("{}", merge_route);
    if (const auto copy = config_.keeps_tie ? tied_weight(copies_) : std::nullopt)
      copies_[table_weight] = copies_[head_weight] = *copy;
    checkpoint_.config.tied = !updates_table && !updates_head && !copies;
    std::optional<StoredTensor> shared = tied_weight(replaced_);
    if (!shared && !checkpoint_.config.tied) shared = tied_weight(checkpoint_.tensors);
    if (shared) replaced_[table_weight] = replaced_[head_weight] = *shared;
  }

  void settle_vocabulary() {
    const auto rows = [&](const char* name) {
      const auto found = checkpoint_.tensors.find(name);
      return found == checkpoint_.tensors.end() || found->second.sizes.empty() ? 0 : found->second.sizes[0];
    };
    const auto is_new = [&](const char* name) { return replaced_.contains(name) || copies_.contains(name); };
    if (!is_new(table_weight) && !is_new(head_weight)) return;
    if (rows(table_weight) != rows(head_weight) || rows(table_weight) == 0)
      throw Error("it leaves the table with {} and the head with {}", counted(rows(table_weight), "token"),
                  rows(head_weight))
          .help("save the adapter with save_embedding_layers=True");
    checkpoint_.config.vocab_size = rows(table_weight);
  }

  const AdapterConfig& config_;
  Checkpoint& checkpoint_;
  // New values for the base's own tensors, and the adapter's copies, which count above those.
  std::map<std::string, StoredTensor> replaced_, copies_;
};

}  // namespace

void add_adapter(const std::string& folder, const AdapterConfig& config, Checkpoint& checkpoint) {
  const bool pickled = !file_exists(folder + "adapter_model.safetensors");
  const char* name = pickled ? "adapter_model.bin" : "adapter_model.safetensors";
  if (!file_exists(folder + name))
    throw Error("it has {}, but neither adapter_model.safetensors nor {}", adapter_config_file, name)
        .help("download the adapter's weights too; if they are merged already, remove {}", adapter_config_file);
  const Bytes file = map_file(folder + name);
  within(name,
         [&] { AdapterPlacer(config, checkpoint).run(pickled ? read_state_dict(file) : safetensors::read(file)); });
}

void add_low_rank(std::span<float> row, std::span<const float> up, std::span<const float> down) {
  for (size_t k = 0; k < up.size(); ++k) {
    const float factor = up[k];
    const float* source = down.data() + k * row.size();
    for (size_t column = 0; column < row.size(); ++column) row[column] += factor * source[column];
  }
}

}  // namespace ptec::checkpoint

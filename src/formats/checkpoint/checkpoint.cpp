#include "formats/checkpoint/checkpoint.h"

#include <algorithm>

#include "base/file.h"
#include "base/parse.h"
#include "formats/checkpoint/adapter.h"
#include "formats/checkpoint/hub.h"
#include "formats/checkpoint/settings.h"
#include "formats/safetensors.h"
#include "formats/sniff.h"

namespace ptec::checkpoint {
namespace {

constexpr const char* single_file = "model.safetensors";
constexpr const char* index_file = "model.safetensors.index.json";

// Where a multimodal model keeps its decoder, in older files and in newer ones, and its other parts.
constexpr std::pair<std::string_view, std::string_view> decoder_prefixes[] = {{"language_model.", ""},
                                                                              {"model.language_model.", "model."}};
constexpr std::string_view image_prefixes[] = {"vision_tower.", "multi_modal_projector.", "model.vision_tower.",
                                               "model.multi_modal_projector."};
// Encoders, and a head that drafts further tokens. A decoder that was saved alone may still have them.
constexpr std::string_view unused_prefixes[] = {"model.visual.", "model.audio_tower.", "model.embed_vision.",
                                                "model.embed_audio.", "mtp."};

template <class Read>
auto read_json(const std::string& folder, const char* name, const Read& read) {
  const Bytes file = map_file(folder + name);
  return within(name, [&] {
    if (const FileKind kind = sniff(file); kind != FileKind::json && kind != FileKind::unknown)
      throw wrong_kind(file, "a JSON object", "download it again");
    return read(file.text());
  });
}

std::set<std::string> read_index(std::string_view json) {
  std::set<std::string> shards;
  const Settings map = Settings(json).part("weight_map");
  for (const auto& [tensor, quoted] : map.unread()) {
    // The name may be a link that leads anywhere, as those in Hugging Face's cache do.
    if (quoted.size() <= 2 || quoted[0] != '"' || quoted.find_first_of("/\\") != quoted.npos || quoted == R"(".")" ||
        quoted == R"("..")")
      throw Error("it puts {} in {:.80}, which is not the name of a file in the folder", tensor, quoted)
          .help("keep every shard beside config.json, and list it by its name alone");
    shards.insert(quoted.substr(1, quoted.size() - 2));
  }
  if (shards.empty()) throw Error("it lists no tensors").help("download it again");
  return shards;
}

std::set<std::string> weight_files(const std::string& folder) {
  if (file_exists(folder + single_file)) return {single_file};
  if (!file_exists(folder + index_file))
    throw Error("it has neither {} nor {}", single_file, index_file)
        .help("download the weights too; if they are .bin files, load the model and call save_pretrained()");
  std::set<std::string> shards = read_json(folder, index_file, read_index);
  for (const std::string& shard : shards)
    if (!file_exists(folder + shard))
      throw Error("its shard {} is missing", shard).help("download every file that {} lists", index_file);
  return shards;
}

std::string with_slash(const std::string& folder) { return folder.ends_with('/') ? folder : folder + '/'; }

void read_generation_config(const std::string& folder, Checkpoint& checkpoint) {
  constexpr const char* name = "generation_config.json";
  if (!file_exists(folder + name)) return;
  const Ints stops = read_json(folder, name, [&](std::string_view json) {
    checkpoint.generation_json = json;
    return Settings(json).tokens("eos_token_id");
  });
  if (!stops.empty()) checkpoint.config.stop_tokens = stops;
}

// A chat model's config.json may name only the end of a text, and its tokenizer the end of a turn.
void add_end_of_turn(std::string_view tokenizer_json, Config& config) {
  Settings settings(tokenizer_json);
  if (!settings.is_text("eos_token")) return;
  for (const auto& [number, token] : settings.part("added_tokens_decoder").unread()) {
    int64_t id = 0;
    const bool is_it = Settings(token).text("content", "") == settings.text("eos_token") && parse_number(number, id);
    if (is_it && id >= 0 && id < config.vocab_size && std::ranges::count(config.stop_tokens, id) == 0)
      config.stop_tokens.push_back(id);
  }
}

Checkpoint read_model(const std::string& folder) {
  if (file_exists(folder + "archive_format"))
    throw Error("it is a folder with the contents of a .pt2").help("give the .pt2 itself, without unzipping it");
  if (!file_exists(folder + "config.json"))
    throw Error("it is a folder with no config.json")
        .help("give a .pt2 file, or the folder of a language model as transformers saves it");
  Checkpoint checkpoint{read_json(folder, "config.json", read_config)};
  read_generation_config(folder, checkpoint);
  if (constexpr const char* name = "tokenizer_config.json";
      !file_exists(folder + "generation_config.json") && file_exists(folder + name))
    read_json(folder, name, [&](std::string_view json) { add_end_of_turn(json, checkpoint.config); });
  for (const std::string& shard : weight_files(folder)) {
    const Bytes file = map_file(folder + shard);
    for (auto& [stored_name, tensor] : within(shard, [&] { return safetensors::read(file); }))
      if (const std::optional<std::string> name = decoder_name(stored_name, checkpoint.config.multimodal))
        require(checkpoint.tensors.emplace(*name, std::move(tensor)).second, "it has two tensors called {}", *name);
  }
  return checkpoint;
}

// As in transformers, a model beside the adapter counts above the one that it names, and a relative path starts from
// the current folder.
Base find_base(const std::string& folder, const AdapterConfig& adapter) {
  const auto has = [&](const char* name) { return file_exists(with_slash(folder) + name); };
  const bool has_weights =
      has(single_file) || has(index_file) || has("pytorch_model.bin") || has("pytorch_model.bin.index.json");
  if (has_weights) return {.name = folder, .folder = folder};
  if (is_checkpoint(adapter.base)) return {.name = adapter.base, .folder = adapter.base};
  return {.name = adapter.base,
          .folder = cached_snapshot(adapter.base, adapter.revision),
          .on_hub = may_be_on_hub(adapter.base)};
}

Checkpoint read_base(const std::string& folder, const Base& base) {
  if (base.folder == folder) return read_model(with_slash(folder));
  constexpr std::string_view remedy = "set base_model_name_or_path in adapter_config.json to the base's folder";
  if (base.name.empty()) throw Error("it is an adapter that names no base").help("{}", remedy);
  if (base.folder.empty())
    throw Error("it is an adapter for {}, which is no folder{}", base.name,
                base.on_hub ? ", and is not in the Hugging Face cache" : "")
        .help("{}{}", base.on_hub ? "download that, or " : "", remedy);
  if (file_exists(with_slash(base.folder) + adapter_config_file))
    throw Error("its base {} has an adapter too", base.name).help("for the base, {}", merge_route);
  return within("its base " + base.name, [&] { return read_model(with_slash(base.folder)); });
}

}  // namespace

bool is_checkpoint(const std::string& path) { return list_folder(path, "config.json").has_value(); }

std::optional<Base> base_of(const std::string& path) {
  if (!file_exists(with_slash(path) + adapter_config_file)) return std::nullopt;
  return find_base(path, read_json(with_slash(path), adapter_config_file, read_adapter_config));
}

std::optional<std::string> decoder_name(const std::string& name, bool multimodal) {
  // Older files store RoPE's frequencies, which transformers works out again too.
  if (name.ends_with(".rotary_emb.inv_freq")) return std::nullopt;
  if (std::ranges::any_of(unused_prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); }))
    return std::nullopt;
  for (const auto& [stored, plain] : decoder_prefixes)
    if (name.starts_with(stored)) return std::string(plain) + name.substr(stored.size());
  if (!multimodal) return name;
  if (std::ranges::any_of(image_prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); }))
    return std::nullopt;
  return name;
}

Checkpoint read(const std::string& folder) {
  const std::string inside = with_slash(folder);
  if (!file_exists(inside + adapter_config_file)) {
    if (file_exists(inside + "adapter_model.safetensors") || file_exists(inside + "adapter_model.bin"))
      throw Error("it has an adapter's weights, but no {}", adapter_config_file)
          .help("download that too, or move the adapter away to read the base alone");
    return read_model(inside);
  }
  const AdapterConfig adapter = read_json(inside, adapter_config_file, read_adapter_config);
  Checkpoint checkpoint = read_base(folder, find_base(folder, adapter));
  read_generation_config(inside, checkpoint);
  add_adapter(inside, adapter, checkpoint);
  return checkpoint;
}

}  // namespace ptec::checkpoint

#include "formats/checkpoint.h"

#include <algorithm>

#include "base/file.h"
#include "formats/checkpoint_settings.h"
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

// Nothing for a tensor that is not the decoder's.
std::optional<std::string> decoder_name(const std::string& name, bool multimodal) {
  // Older files store the rotary frequencies, which transformers works out again too.
  if (name.ends_with(".rotary_emb.inv_freq")) return std::nullopt;
  if (!multimodal) return name;
  for (const auto& [stored, plain] : decoder_prefixes)
    if (name.starts_with(stored)) return std::string(plain) + name.substr(stored.size());
  if (std::ranges::any_of(image_prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); }))
    return std::nullopt;
  return name;
}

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

}  // namespace

bool is_checkpoint(const std::string& path) { return list_folder(path, "config.json").has_value(); }

Checkpoint read(const std::string& folder) {
  const std::string inside = folder.ends_with('/') ? folder : folder + '/';
  if (file_exists(inside + "archive_format"))
    throw Error("it is a folder with the contents of a .pt2").help("give the .pt2 itself, without unzipping it");
  if (!file_exists(inside + "config.json"))
    throw Error("it is a folder with no config.json")
        .help("give a .pt2 file, or the folder of a language model as transformers saves it");
  Checkpoint checkpoint{read_json(inside, "config.json", read_config)};
  if (const char* name = "generation_config.json"; file_exists(inside + name)) {
    const Ints stops =
        read_json(inside, name, [](std::string_view json) { return Settings(json).tokens("eos_token_id"); });
    if (!stops.empty()) checkpoint.config.stop_tokens = stops;
  }
  for (const std::string& shard : weight_files(inside)) {
    const Bytes file = map_file(inside + shard);
    for (auto& [stored_name, tensor] : within(shard, [&] { return safetensors::read(file); }))
      if (const std::optional<std::string> name = decoder_name(stored_name, checkpoint.config.multimodal))
        require(checkpoint.tensors.emplace(*name, std::move(tensor)).second, "it has two tensors called {}", *name);
  }
  return checkpoint;
}

}  // namespace ptec::checkpoint

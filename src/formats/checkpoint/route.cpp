#include "formats/checkpoint/route.h"

#include "base/file.h"
#include "formats/checkpoint/adapter_config.h"
#include "formats/checkpoint/config.h"
#include "formats/checkpoint/settings.h"
#include "formats/zip.h"

namespace ptec::checkpoint {

bool needs_export(const std::string& path) try {
  if (file_exists(path + '/' + adapter_config_file)) return false;
  // sentence-transformers pools what the model gives, even if config.json is that of a decoder.
  if (file_exists(path + "/modules.json")) return true;
  if (!file_exists(path + "/config.json")) return false;
  const Bytes file = map_file(path + "/config.json");
  // timm's have an architecture in place of a model_type.
  if (Settings settings(file.text()); !settings.has("model_type")) return settings.has("architecture");
  read_config(file.text());
  return false;
} catch (const OtherModel&) {
  return true;
} catch (const Error&) {
  return false;  // The checkpoint's reader says what is wrong with it.
}

std::optional<Ints> noted_stop_tokens(const Bytes& file) {
  const std::string name = "extra/ptec_decoder.json";
  if (!zip::starts_like_zip(file)) return std::nullopt;
  const zip::Archive archive(file);
  const std::optional<std::string> root = archive.folder_of(name);
  if (!root) return std::nullopt;
  return Settings(archive.read(archive.at(*root + name)).text()).tokens("eos_token_id");
}

}  // namespace ptec::checkpoint

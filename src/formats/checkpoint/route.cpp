#include "formats/checkpoint/route.h"

#include <algorithm>

#include "base/file.h"
#include "formats/checkpoint/adapter_config.h"
#include "formats/checkpoint/config.h"
#include "formats/checkpoint/settings.h"

namespace ptec::checkpoint {
namespace {

bool has_file(const std::string& folder, const std::string& name) { return file_exists(folder + '/' + name); }

bool has_weights_in(const std::string& folder, const std::string& name) {
  return has_file(folder, name) || has_file(folder, name + ".index.json");
}

// transformers' export with a static cache has no experts, no recurrent state and no softcap on attention.
bool is_exportable_decoder(const std::string& folder, bool ignore_unknown_keys) try {
  const Bytes file = map_file(folder + "/config.json");
  const Config config = read_config(file.text());
  const std::vector<std::string> architectures = Settings(file.text()).texts("architectures");
  return !architectures.empty() && architectures[0].ends_with("ForCausalLM") &&
         (ignore_unknown_keys || config.unknown_keys.empty()) && config.experts.count == 0 &&
         std::ranges::count(config.is_recurrent, true) == 0 && config.attention_softcap == 0;
} catch (const Error&) {
  return false;  // The checkpoint's reader says what is wrong with it.
}

}  // namespace

bool is_other_model(const std::string& path, bool as_decoder) try {
  if (has_file(path, adapter_config_file)) return false;
  const bool is_pooled = has_file(path, "modules.json");
  if (is_pooled && !as_decoder) return true;
  if (!has_file(path, "config.json")) return is_pooled;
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

void check_config(const std::string& folder, bool ignore_unknown_keys) {
  if (!has_file(folder, "config.json")) return;
  const Bytes file = map_file(folder + "/config.json");
  const Config config = within("config.json", [&] { return read_config(file.text()); });
  if (!ignore_unknown_keys) refuse_unknown_keys(config);
}

bool needs_export(const std::string& path, bool as_decoder, bool ignore_unknown_keys) {
  if (is_other_model(path, as_decoder)) return true;
  // The export would be without the adapter, or would be an embedder.
  if (has_file(path, adapter_config_file) || has_file(path, "modules.json")) return false;
  return has_weights_in(path, "pytorch_model.bin") && !has_weights_in(path, "model.safetensors") &&
         is_exportable_decoder(path, ignore_unknown_keys);
}

}  // namespace ptec::checkpoint

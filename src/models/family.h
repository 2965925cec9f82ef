// A family of models. Each has a file in families/, and registers itself there.
#pragma once

#include "models/decoder.h"

namespace ptec::inline models {

struct FamilyMethod {
  std::string_view name;
  Method (*build)(const checkpoint::Checkpoint&, const DecoderOptions&);
};

struct Family {
  std::string_view model_type;  // As in config.json.
  checkpoint::ConfigReader read_config = nullptr;
  // Builds the layer `index`, whose path is `module`.
  Value (*layer)(DecoderContext& decoder, const std::string& module, int64_t index, Value x) = pre_norm_layer;
  // Those that its runner calls. The first is the one that commands take by default.
  std::vector<FamilyMethod> methods = {{"forward", import_decoder}};
  const char* final_norm = "model.norm";
};

// Define one at namespace scope.
struct RegisterFamily {
  explicit RegisterFamily(const Family& family);
};

// The one that read this configuration.
const Family& family_of(const checkpoint::Config& config);

}  // namespace ptec::inline models

#include "models/family.h"

#include <map>

namespace ptec::inline models {
namespace {

std::map<std::string_view, Family>& families() {
  static std::map<std::string_view, Family> all;
  return all;
}

}  // namespace

RegisterFamily::RegisterFamily(const Family& family) {
  families()[family.model_type] = family;
  checkpoint::register_config_reader(family.model_type, family.read_config);
}

const Family& family_of(const checkpoint::Config& config) { return families().at(config.model_type); }

}  // namespace ptec::inline models

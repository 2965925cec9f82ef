#include "formats/checkpoint/config.h"

#include <map>

#include "base/text.h"
#include "formats/checkpoint/config_parts.h"
#include "formats/checkpoint/route.h"

namespace ptec::checkpoint {
namespace {

std::map<std::string_view, ConfigReader>& config_readers() {
  static std::map<std::string_view, ConfigReader> readers;
  return readers;
}

}  // namespace

void register_config_reader(std::string_view model_type, ConfigReader read) { config_readers()[model_type] = read; }

Config read_config(std::string_view json) {
  Settings settings(json);
  const std::string model_type = settings.text("model_type");
  const auto reader = config_readers().find(model_type);
  if (reader == config_readers().end()) {
    std::vector<std::string_view> known;
    for (const auto& [name, read] : config_readers()) known.push_back(name);
    throw OtherModel(unsupported("model_type", model_type).note("it knows {}", join(known)));
  }
  Config config = reader->second(settings);
  config.model_type = model_type;
  refuse_unread(settings);
  config.unknown_keys = settings.unknown();
  return config;
}

void refuse_unknown_keys(const Config& config) {
  if (config.unknown_keys.empty()) return;
  Error error("config.json has {} that ptec does not know", counted(std::ssize(config.unknown_keys), "key"));
  error.notes = config.unknown_keys;
  throw std::move(error).help("add --ignore-unknown-keys if the results do not depend on that; otherwise {}",
                              export_route);
}

}  // namespace ptec::checkpoint

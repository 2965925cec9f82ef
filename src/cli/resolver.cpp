#include "cli/resolver.h"

#include <algorithm>
#include <cctype>

#include "api/input_files.h"
#include "base/file.h"
#include "base/text.h"

namespace ptec::cli {
namespace {

void announce_fetching(PythonHelper& python, const std::string& name) {
  python.say(fmt::format("fetching {} from the hub, or from its cache", name));
}

std::string download_model(PythonHelper& python, const std::string& name, const LoadOptions& load, bool as_decoder) {
  announce_fetching(python, name);
  std::string folder = python.ask("settings", name);
  if (!is_other_model(folder, as_decoder)) {
    if (!adapter_base(folder)) within(name, [&] { check_config(folder, load.ignore_unknown_keys); });
    python.ask("weights", name + '\0' + folder);
  }
  if (needs_export(folder, as_decoder, load.ignore_unknown_keys))
    within(name, [&] { return python.ask("files_to_export", name + '\0' + folder); });
  return folder;
}

}  // namespace

Resolved fetch_model(PythonHelper& python, const std::string& model, const LoadOptions& load, bool as_decoder) {
  const std::string path = is_hub_name(model) ? download_model(python, model, load, as_decoder) : model;
  if (const std::optional<AdapterBase> base = adapter_base(path); base && !base->name.empty()) {
    if (base->on_hub) {
      announce_fetching(python, base->name);
      const std::string folder = python.ask("base_settings", path);
      within(model + ": its base " + base->name, [&] { check_config(folder, load.ignore_unknown_keys); });
      python.ask("base_weights", path);
    }
    python.say(fmt::format("merging the LoRA adapter {} into {}", model,
                           base->name == path ? "the model beside it" : base->name));
  }
  return {path, list_folder(path, "config.json") ? path : ""};
}

Resolved resolve_model(PythonHelper& python, const std::string& model, const CompileOptions& options,
                       const ExportPurpose& purpose, bool as_decoder) {
  as_decoder = as_decoder || asks_for_decoder(options.load) ||
               (!purpose.shapes.empty() && asks_for_decoder({.shapes = purpose.shapes[0]}));
  Resolved fetched = fetch_model(python, model, options.load, as_decoder);
  if (!needs_export(fetched.path, as_decoder, options.load.ignore_unknown_keys)) return fetched;
  const std::string scratch = python.scratch_folder(model);
  python.say(fmt::format("exporting {} with PyTorch", model));
  const std::string path = within(model, [&] { return export_checkpoint(fetched.path, scratch, options, purpose); });
  return {path, file_exists(scratch + "/tokenizer.json") ? scratch : ""};
}

bool is_hub_name(const std::string& name) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  const auto is_word = [&](std::string_view part) {
    return !part.empty() && is_letter(part[0]) &&
           std::ranges::all_of(part, [&](char c) { return is_letter(c) || c == '.' || c == '-'; });
  };
  const std::vector<std::string_view> parts = split(name, '/');
  return parts.size() == 2 && std::ranges::all_of(parts, is_word) && kind_by_name(name) != SampleKind::arrays &&
         !name.ends_with(".pt2") && !name.ends_with(".pte") && !file_exists(std::string(parts[0]));
}

}  // namespace ptec::cli

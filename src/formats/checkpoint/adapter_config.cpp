#include "formats/checkpoint/adapter_config.h"

// libstdc++ recurses once for each state of a pattern, so its own limit is more than the stack holds.
#define _GLIBCXX_REGEX_STATE_LIMIT 10000

#include <algorithm>
#include <cmath>
#include <regex>

#include "base/parse.h"
#include "base/text.h"
#include "formats/checkpoint/settings.h"

namespace ptec::checkpoint {
namespace {

constexpr size_t longest_pattern = 2000;
// No pattern may take exponential time. libc++ gives up on one by itself.
#ifdef __GLIBCXX__
constexpr auto pattern_syntax = std::regex::ECMAScript | std::regex::nosubs | std::regex_constants::__polynomial;
#else
constexpr auto pattern_syntax = std::regex::ECMAScript | std::regex::nosubs;
#endif

// They matter only to training, or to layers that these models lack: peft turns fan_in_fan_out off for linear ones.
// The biases that `bias` trains are among the adapter's tensors.
constexpr std::string_view idle_adapter_settings[] = {
    "auto_mapping",   "bias",          "eva_config",   "fan_in_fan_out",    "inference_mode",
    "layers_pattern", "lora_dropout",  "peft_version", "qalora_group_size", "megatron_core",
    "runtime_config", "velora_config", "loftq_config", "corda_config",      "lora_ga_config"};
// The others, such as pissa, change the base's weights too, and the adapter does not hold that change.
constexpr std::string_view plain_initializations[] = {"gaussian", "eva", "orthogonal"};

Error unmergeable(std::string_view key, std::string_view value) {
  return Error("ptec cannot merge an adapter whose {} is {:.60}", key, value).help("{}", merge_route);
}

// Whether the whole name, after what `lead` matches, is matched by a regular expression of Python's.
ModuleTest matching(std::string_view key, const std::string& pattern, std::string_view lead = "") {
  const Error refusal = Error("{} has the pattern {:.60}, which ptec cannot read", key, pattern)
                            .help("write the modules' names in its place, or {}", merge_route);
  // C++ would take these anchors for letters.
  if (pattern.size() > longest_pattern || pattern.find("\\A") != pattern.npos || pattern.find("\\Z") != pattern.npos)
    throw Error(refusal);
  try {
    const std::regex compiled(fmt::format("{}({})", lead, pattern), pattern_syntax);
    return [compiled](const std::string& module) { return std::regex_match(module, compiled); };
  } catch (const std::regex_error&) {
    throw Error(refusal);
  }
}

// One text is a pattern, and a list has the last parts of names.
ModuleTest read_modules(Settings& settings, std::string_view key) {
  if (settings.is_text(key)) {
    const std::string pattern = settings.text(key);
    return matching(key, pattern == "all-linear" ? ".*_proj" : pattern);
  }
  return [names = settings.texts(key)](const std::string& module) {
    return std::ranges::any_of(names, [&](const std::string& name) { return ('.' + module).ends_with('.' + name); });
  };
}

ByModule read_by_module(Settings& settings, std::string_view key, std::string_view patterns_key) {
  constexpr double peft_default = 8;
  ByModule setting{settings.number(key, peft_default)};
  Settings patterns = settings.part(patterns_key);
  for (const auto& [pattern, value] : patterns.unread())
    setting.exceptions.emplace_back(matching(patterns_key, pattern, "(.*\\.)?"), patterns.number(pattern));
  return setting;
}

void check_adapter_kind(Settings& settings) {
  if (const std::string type = settings.text("peft_type"); type != "LORA") throw unmergeable("peft_type", type);
  if (const std::string task = settings.text("task_type", "CAUSAL_LM"); task != "CAUSAL_LM")
    throw Error("its task_type is {:.60}, and ptec reads only CAUSAL_LM", task)
        .help("merge it with peft's merge_and_unload(), export that with torch.export, and compile the .pt2");
  constexpr std::string_view key = "init_lora_weights";
  if (settings.is_text(key) && std::ranges::count(plain_initializations, settings.text(key)) == 0)
    throw unmergeable(key, settings.text(key));
}

}  // namespace

double ByModule::of(const std::string& module) const {
  for (const auto& [matches, value] : exceptions)
    if (matches(module)) return value;
  return otherwise;
}

bool AdapterConfig::targets(const std::string& module) const {
  if (excluded(module) || !included(module)) return false;
  for (const std::string_view part : split(module, '.'))
    if (int64_t layer = 0; parse_number(part, layer)) return layers.empty() || std::ranges::count(layers, layer) > 0;
  return true;
}

bool AdapterConfig::saves(const std::string& module) const {
  return std::ranges::any_of(saved_modules, [&](const std::string& name) { return module.ends_with(name); });
}

double AdapterConfig::scale(const std::string& module) const {
  return alpha.of(module) / (rslora ? std::sqrt(rank.of(module)) : rank.of(module));
}

AdapterConfig read_adapter_config(std::string_view json) {
  Settings settings(json);
  check_adapter_kind(settings);
  AdapterConfig config;
  config.base = settings.text("base_model_name_or_path", "");
  config.revision = settings.text("revision", "");
  config.rank = read_by_module(settings, "r", "rank_pattern");
  config.alpha = read_by_module(settings, "lora_alpha", "alpha_pattern");
  config.rslora = settings.flag("use_rslora");
  config.dora = settings.flag("use_dora");
  config.lora_bias = settings.flag("lora_bias");
  if (config.dora && config.lora_bias) throw unmergeable("lora_bias", "true, with use_dora");
  config.keeps_tie = settings.flag("ensure_weight_tying");
  config.included = read_modules(settings, "target_modules");
  if (!settings.has("target_modules")) config.included = [](const std::string&) { return true; };
  config.excluded = read_modules(settings, "exclude_modules");
  config.layers = settings.tokens("layers_to_transform");
  config.saved_modules = settings.texts("modules_to_save");
  for (const std::string_view key : idle_adapter_settings) settings.has(key);
  // Each release of peft writes the switches of all its variants, turned off.
  for (const auto& [key, value] : settings.unread())
    if (value != "false" && value != "{}" && value != "[]") throw unmergeable(key, value);
  return config;
}

}  // namespace ptec::checkpoint

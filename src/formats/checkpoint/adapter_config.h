// What peft's adapter_config.json says about a LoRA adapter.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/numeric.h"

namespace ptec::checkpoint {

inline constexpr const char* adapter_config_file = "adapter_config.json";
// What to do about an adapter that ptec cannot merge.
inline constexpr std::string_view merge_route =
    "merge it with peft's merge_and_unload(), and give the folder that save_pretrained() then writes";

// A test of a module's dotted name.
using ModuleTest = std::function<bool(const std::string&)>;

// A setting, and the modules that have another value. The first that matches counts.
struct ByModule {
  double of(const std::string& module) const;

  double otherwise = 0;
  std::vector<std::pair<ModuleTest, double>> exceptions;
};

struct AdapterConfig {
  bool targets(const std::string& module) const;
  // Whether the adapter has a copy of the module, which is then tied to no other.
  bool saves(const std::string& module) const;
  // What the product of the module's two factors is multiplied by.
  double scale(const std::string& module) const;

  std::string base, revision;  // Either may be empty.
  ByModule rank, alpha;
  bool rslora = false, dora = false, lora_bias = false;
  bool keeps_tie = false;  // What it does to a tied table, it does to the head too.
  ModuleTest included, excluded;
  Ints layers;  // Empty is all.
  std::vector<std::string> saved_modules;
};

// Refuses another kind of adapter, and any setting that might change the results and has no place above.
AdapterConfig read_adapter_config(std::string_view json);

}  // namespace ptec::checkpoint

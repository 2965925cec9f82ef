#include "compiler/targets.h"

#include <algorithm>

#include "compiler/add_passes.h"

namespace ptec::inline compiler {
namespace {

Runtime runtime_called(const std::string& name) {
  if (name.empty()) return default_runtime;
  const std::vector<std::string> names = runtime_names();
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw Error("there is no supported release of ExecuTorch called {}", name).help("choose one of {}", join(names));
  return static_cast<Runtime>(found - names.begin());
}

Cpu cpu_called(const std::string& name) {
  if (name != "arm" && name != "x86") throw Error("ptec cannot tune for {}", name).help("choose arm or x86");
  return name == "x86" ? Cpu::x86 : Cpu::arm;
}

// A size is spent on precision. And methods share their weights, which they could not if each chose its own forms.
int64_t budget_percent(const CompileOptions& options, size_t methods) {
  constexpr int64_t usual_percent = 18;
  require(options.weight_budget >= -1, "the budget for weights cannot be negative");
  if (options.weight_budget >= 0) return options.weight_budget;
  return options.quantize.max_size.empty() && methods == 1 ? usual_percent : 0;
}

void check_scheme(const BackendEntry& backend, const std::string& scheme) {
  if (scheme.empty() || scheme == "float" || !backend.schemes || std::ranges::count(backend.schemes(), scheme) > 0)
    return;
  throw Error("the {} backend has no scheme called {}", backend.name, scheme)
      .help("choose one of {}, or another backend", join(backend.schemes()));
}

}  // namespace

Targets::Targets(const CompileOptions& options, size_t methods)
    : runtime_(runtime_called(options.runtime)),
      weight_budget_(budget_percent(options, methods)),
      pipeline_(options.debug) {
  const BackendEntry* entry = &find_backend(options.backend);
  check_scheme(*entry, options.quantize.scheme);
  while (entry) {
    targets_.push_back(entry->make_target({.is_chosen = targets_.empty(),
                                           .runtime = runtime_,
                                           .runtime_given = !options.runtime.empty(),
                                           .quantized = quantizes(options.quantize),
                                           .group_size = options.quantize.group_size,
                                           .npu = options.npu,
                                           .cpu = cpu_called(options.cpu),
                                           .weight_budget = static_cast<double>(weight_budget_) / 100}));
    chain_.push_back(&targets_.back()->backend());
    targets_.back()->add_passes(pipeline_);
    entry = entry->fallback.empty() ? nullptr : &find_backend(entry->fallback);
  }
  add_passes(pipeline_, options, chain_, capabilities());
  pipeline_.check();
}

}  // namespace ptec::inline compiler

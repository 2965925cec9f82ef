#pragma once

#include "backends/registry.h"
#include "compiler/options.h"

namespace ptec::inline compiler {

// The backends that the options ask for, and the passes that lead to them. Making one loads no library.
class Targets {
 public:
  explicit Targets(const CompileOptions& options, size_t methods = 1);

  // The chosen backend, then each that takes what those before it leave. The last is the runtime's own kernels.
  const std::vector<const Backend*>& chain() const { return chain_; }
  const Backend& chosen() const { return *chain_.front(); }
  const Backend& kernels() const { return *chain_.back(); }
  // Those of the chosen backend.
  Target& target() const { return *targets_.front(); }
  Capabilities capabilities() const { return target().capabilities(); }
  Runtime runtime() const { return runtime_; }
  // In percent, with the default filled in.
  int64_t weight_budget() const { return weight_budget_; }
  const Pipeline& pipeline() const { return pipeline_; }

 private:
  Runtime runtime_;
  int64_t weight_budget_;
  std::vector<std::unique_ptr<Target>> targets_;
  std::vector<const Backend*> chain_;
  Pipeline pipeline_;
};

// Whether the scheme has integers.
inline bool quantizes(const QuantizeOptions& options) { return !options.scheme.empty() && options.scheme != "fp16"; }

}  // namespace ptec::inline compiler

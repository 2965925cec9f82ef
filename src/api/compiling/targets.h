#pragma once

#include "api/compile.h"
#include "backends/qnn/qnn.h"

namespace ptec {

// The backends that the options ask for. Making one loads no library.
class Targets {
 public:
  explicit Targets(const CompileOptions& options);

  // The chosen backend, then each that takes what those before it leave. The last is portable.
  const std::vector<const Backend*>& chain() const { return chain_; }
  const Backend& chosen() const { return *chain_[0]; }
  // Null for another backend.
  qnn::Target* npu() const { return npu_.get(); }
  Runtime runtime() const { return runtime_; }

 private:
  Runtime runtime_;
  std::unique_ptr<qnn::Target> npu_;
  std::vector<const Backend*> chain_;
};

// Whether the scheme rounds anything.
inline bool quantizes(const QuantizeOptions& options) { return !options.scheme.empty() && options.scheme != "fp16"; }

}  // namespace ptec

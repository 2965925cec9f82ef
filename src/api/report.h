#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ptec {

// Where an op came from. The strings are the model's own, so escape them before showing them.
struct Layer {
  std::string module, op, source;
};

struct MethodReport {
  struct Fallback {
    Layer layer;
    std::string reason;
  };
  std::string name;
  int delegated_ops = 0, delegate_calls = 0, kernel_ops = 0;
  std::vector<Fallback> fallbacks;  // What the chosen backend left to the runtime's own kernels.
  uint64_t arena_bytes = 0;         // Planned memory, state included.
  uint64_t workspace_bytes = 0;     // An estimate of what the largest delegate needs for its intermediates.
};

// What a compile did.
struct Report {
  std::string output, weights, backend;
  std::string oldest_runtime;  // The first ExecuTorch release that is known to run the program.
  std::vector<MethodReport> methods;
  std::vector<std::string> kernels;  // Those that the runtime must have.
  std::vector<Layer> debug_handles;  // The layer for each handle in the runtime's logs, from 1.
  uint64_t file_bytes = 0, weights_bytes = 0;
  double seconds = 0;

  // A few lines for a terminal.
  std::string summary() const;
  std::string json() const;
};

}  // namespace ptec

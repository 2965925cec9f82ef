// Qualcomm's compiler, behind a process of its own: it crashes on some graphs, writes to our output, and gives the
// same bytes only for the same calls from a fresh start.
#pragma once

#include <memory>
#include <optional>

#include "formats/pte/qnn.h"

namespace ptec::qnn {

// The folder that holds the libraries: `given`, or else one under QNN_SDK_ROOT, or else an installed wheel's.
// Refuses with how to get them.
std::string find_libraries(const std::string& given);

// The compiler's own estimates for one call of a graph. Cycles are 0 for a chip of which it has no model.
struct Estimate {
  uint64_t cycles = 0, unmodelled_ops = 0, read_bytes = 0, written_bytes = 0, spilled_bytes = 0;
};

struct Context {
  Bytes payload;
  std::vector<Estimate> estimates;  // One for each graph.
  double seconds = 0;               // Inside the library since the last binary, loading and validating included.
  std::string failure;              // Why there is no payload: the library's reason, or how it died.
};

struct Emulation {
  std::vector<Bytes> outputs;
  std::string failure;  // Why there are none.
};

class Compiler {
 public:
  struct Options {
    std::string libraries;  // From find_libraries().
    Soc soc;
    bool fp16 = false;
    int optimization = 3;
    bool any_version = false;   // Accept a release of QAIRT that we have not tested.
    bool share_weights = true;  // Between the graphs of a binary. The emulator cannot load one that does.
  };
  // Returns at once, while the worker loads the library. If that fails, the first call refuses, with the reason.
  explicit Compiler(Options options);
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  ~Compiler();

  // The release of QAIRT, such as "2.51.0".
  std::string version();
  // Why the validator rejects the node, if it does. It loads no large constant, and asks about equal nodes once.
  std::optional<std::string> validate(const std::vector<Tensor>& tensors, const Node& node);
  // One binary for all the graphs. Constants are loaded one at a time. The binary is read
  // back, and its chip, graphs, inputs and outputs checked. It has a budget of time and memory that grows with the
  // graphs. The worker is started again after it dies.
  Context build(const std::vector<Graph>& graphs, int partition = 0);
  // Runs one graph of a payload on the emulator, which is expected to take that long.
  Emulation emulate(const Bytes& payload, const std::string& graph, const std::vector<Bytes>& inputs, double seconds);
  // Lets the worker end while the caller does other things. Only version() may follow.
  void dismiss();

 private:
  std::optional<std::string> ask_validator(const std::vector<Tensor>& tensors, const Node& node);

  struct Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace ptec::qnn

#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "base/pixel_scaling.h"
#include "ir/graph.h"

namespace ptec {

// A Python value that is not a tensor. The first stands for None.
using Literal = std::variant<std::monostate, bool, int64_t, double, std::string>;

// One of the flattened inputs or outputs. Those without a literal are the graph's, in order.
struct Port {
  enum Role : uint8_t {
    data,
    tokens,     // i64 [1, n]
    positions,  // i64: of each token, or only of the first
    logits,     // For each token, or only for the last
  };
  std::string name;
  std::optional<Literal> literal;  // What the export fixed it to.
  Ints memory_order;               // An input's axes from the outermost in memory. Empty if row-major.
  bool scalar = false;             // It is a Python number that varies, and a rank-0 tensor in the graph.
  std::optional<int> updates;      // An output that is the new value of this input of the graph.
  Role role = data;
  std::optional<RgbInput> rgb;
  bool at_most = false;    // A program's input that varies, of which only the largest sizes are known.
  bool quantized = false;  // A program's input whose bytes stand for real numbers.
};

// What the importer knows of a buffer that lasts from one call to the next.
struct StateBuffer {
  enum Kind : uint8_t {
    other,
    kv_cache,  // Each call puts rows in at its positions.
  };
  std::string name;
  Kind kind = other;
  int64_t positions = 0;  // How many a KV cache holds.
};

// Those that are the graph's inputs or outputs.
inline std::vector<const Port*> tensor_ports(const std::vector<Port>& ports) {
  std::vector<const Port*> found;
  for (const Port& port : ports)
    if (!port.literal) found.push_back(&port);
  return found;
}

// A condition on sizes. It holds where `margin` is not negative, so the bounds of a size can prove it.
struct SizeGuard {
  Size margin;
  std::string failure;  // What to tell the user where it does not hold.
};

// Where a method's state lies in a program that has other methods. A host may give them all the same arenas, so there
// it cannot lie among the activations.
struct StatePlan {
  static constexpr int activations_arena = 1, shared_arena = 2;  // As ExecuTorch numbers them.
  struct Shared {
    std::string name;
    Constant initial;
    uint64_t offset = 0;
    std::optional<uint64_t> flag_offset;  // Of a bool that says it has its initial value. Zeros need none.
  };
  std::vector<Shared> shared;  // Those that this method reads or writes.
  uint64_t shared_bytes = 0;   // Of all the methods' shared buffers.
  int own_arena = activations_arena;
};

// A graph, and how it is called.
struct Method {
  Body graph = std::make_shared<Graph>();
  std::vector<Port> inputs, outputs;     // Mutated inputs lead the outputs, as in ExecuTorch.
  std::string in_spec, out_spec;         // How they nest, in PyTorch's pytree form.
  std::vector<Constant> example_inputs;  // One for each input of the graph, or none.
  std::string torch_version;
  Ints stop_tokens;               // Those that end a language model's text, if its source names them.
  std::vector<SizeGuard> guards;  // On the inputs' sizes, beyond what their types say. Each may rely on those before.
  bool checks_inputs = true;      // Whether its program checks every axis of an input that varies.
  // What ExecuTorch's runner for this kind of model asks the program, besides what decoder_of() gives.
  std::map<std::string, Ints> runner_constants;
  bool host_lends_memory = false;  // For every input and output, so that its program plans none for them.
  bool from_checkpoint = false;    // Its example is then made up.
  std::vector<StateBuffer> state;
  StatePlan state_plan;
};

}  // namespace ptec

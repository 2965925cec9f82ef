#pragma once

#include <optional>
#include <unordered_map>

#include "backends/kernel.h"
#include "formats/pte/pte.h"
#include "ir/pass.h"
#include "passes/work.h"
#include "quant/rules.h"

namespace ptec::inline backends {

// What the methods and delegates of one program share while it is emitted.
class ProgramBuilder {
 public:
  // The blob with this constant's bytes. Equal constants share one.
  int blob(const Constant& constant);
  // A number by which the runtime's logs and profiles can name the node's layer.
  uint32_t debug_handle(const Node& node);

  Runtime runtime = default_runtime;  // The oldest that it is to run on.
  bool f32_filters = false;           // Those in f16 are widened, so that payloads need not hold them.
  pte::Program program;
  uint64_t expanded_bytes = 0;             // Of the blobs that are quantized weights, as floats.
  Runtime oldest_runtime = Runtime::v1_0;  // That has all that it uses.
  std::vector<Origin> layers;              // By debug handle, less one.

 private:
  std::unordered_multimap<uint64_t, std::pair<Constant, int>> blobs_;
};

// What runs a partition's body.
struct EmittedPartition {
  pte::Delegate delegate;
  std::vector<Constant> constants;  // Passed to every call, after the body's own inputs.
  Shape sizes;                      // Passed after those, as integers.
};

struct Backend {
  std::string_view name;
  // Builds the node's plan, and throws the reason as an Error if there is none. Emission builds the same plan.
  std::function<void(const Node&)> check;
  // Other forms of a refused node. One is kept if the backend takes enough of it.
  std::vector<Rule> lowerings;
  // Null for the backend whose nodes are kernel calls.
  std::function<EmittedPartition(const Graph& body, ProgramBuilder&)> emit;
  // Null for a backend that gains nothing from quantization.
  const EncodingRules* encodings = nullptr;
  // If what it takes depends on how a node is quantized: a backend that takes the forms it could, at some precision.
  const Backend* draft = nullptr;
  // Only for the backend whose nodes are kernel calls.
  KernelPlan (*plan_kernels)(const Node&) = nullptr;
  // At most how many constants the node adds to the arguments of its partition's call. Null for none.
  size_t (*constant_arguments)(const Node&) = nullptr;
  // For one whose partitions may hold only so many bytes of weights: that many, and those of a node.
  uint64_t most_weight_bytes = UINT64_MAX;
  uint64_t (*weight_bytes)(const Node&) = [](const Node&) { return uint64_t{0}; };
  // An estimate for a node that it takes, at its largest sizes. Null if it has no model.
  std::function<double(const Node&)> cost;
  std::string_view cost_unit;
  // Whether a call may write a table with some rows replaced over the table itself.
  bool puts_in_place = false;
  // Whether it does all float arithmetic in f16, whatever the dtype.
  bool half_floats = false;

  std::optional<Error> refusal(const Node& node) const;
  bool takes(const Node& node) const { return !refusal(node); }
};

// Whether the node's result can be its input's own memory, at no cost.
bool is_alias(const Node& node);

}  // namespace ptec::inline backends

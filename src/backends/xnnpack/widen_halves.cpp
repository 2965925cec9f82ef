#include "backends/xnnpack/widen_halves.h"

#include <algorithm>
#include <utility>

#include "ops/elementwise.h"

namespace ptec::xnnpack {
namespace {

using xnn::Datatype, xnn::Kind;

// From this size on, a constant operand is stored as f16 and widened at each call.
constexpr uint64_t least_bytes_kept_half = 2048;

bool only_moves_data(Kind kind) {
  return kind == Kind::reshape || kind == Kind::slice || kind == Kind::transpose || kind == Kind::pad ||
         kind == Kind::concatenate;
}

// Each f16 tensor has its contents as they are (narrow), in an f32 twin (wide), or both.
class Widener {
 public:
  Widener(Subgraph& subgraph, Filters filters)
      : subgraph_(subgraph),
        filters_(filters),
        twins_(subgraph.tensors.size(), -1),
        only_wide_(subgraph.tensors.size()) {}

  void run() {
    for (const xnn::Node& node : std::exchange(subgraph_.nodes, {})) {
      handle_ = node.debug_handle;
      add(node);
      // Here rather than at the end, so that debug handles keep their order.
      if (is_half(node.output) && std::ranges::count(subgraph_.outputs, node.output) > 0) narrow(node.output);
    }
  }

 private:
  bool is_half(int tensor) const { return subgraph_.tensors[tensor].format.datatype == Datatype::f16; }

  // Before 1.5, a depthwise filter must be f32, and a convolution's bias is read as its filter's type.
  bool stays_half(Kind kind, size_t position) const {
    if (filters_ == Filters::widened) return false;
    if (kind == Kind::fully_connected) return position == 1;
    return (kind == Kind::conv || kind == Kind::conv_transpose) && position > 0;
  }

  void add(xnn::Node node) {
    const bool has_wide_input = std::ranges::any_of(node.inputs, [&](int input) { return only_wide_[input]; });
    if (node.kind == Kind::convert) {
      node.inputs[0] = narrow(node.inputs[0]);
    } else if (has_wide_input || !only_moves_data(node.kind)) {
      for (size_t k = 0; k < node.inputs.size(); ++k)
        if (!stays_half(node.kind, k)) node.inputs[k] = wide(node.inputs[k]);
      if (is_half(node.output)) {
        only_wide_[node.output] = true;
        node.output = make_twin(node.output);
      }
    }
    subgraph_.add(node);
  }

  int make_twin(int tensor) {
    Plan::Tensor twin = subgraph_.tensors[tensor];
    twin.type = twin.type.with(DType::f32);
    if (twin.data && !twin.packed && twin.data->type().largest_bytes() >= least_bytes_kept_half) twin.data.reset();
    if (twin.data) twin.data = Constant::derive(Cast{DType::f32}, {*twin.data});
    return twins_[tensor] = subgraph_.add(std::move(twin));
  }

  void convert(int from, int to) {
    subgraph_.add({.kind = Kind::convert, .inputs = {from}, .output = to, .debug_handle = handle_});
  }

  int wide(int tensor) {
    if (!is_half(tensor)) return tensor;
    if (twins_[tensor] >= 0) return twins_[tensor];
    const int twin = make_twin(tensor);
    if (!subgraph_.tensors[twin].data) convert(tensor, twin);
    return twin;
  }

  int narrow(int tensor) {
    if (only_wide_[tensor]) convert(twins_[tensor], tensor);
    only_wide_[tensor] = false;
    return tensor;
  }

  Subgraph& subgraph_;
  Filters filters_;
  std::vector<int> twins_;
  std::vector<bool> only_wide_;
  uint32_t handle_ = 0;
};

}  // namespace

void widen_halves(Subgraph& subgraph, Filters filters) { Widener(subgraph, filters).run(); }

}  // namespace ptec::xnnpack

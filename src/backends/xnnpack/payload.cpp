#include "backends/xnnpack/payload.h"

#include <algorithm>
#include <set>

#include "backends/xnnpack/plan.h"

namespace ptec::xnnpack {
namespace {

using xnn::Kind;

bool can_clamp(Kind kind) {
  constexpr Kind kinds[] = {
      Kind::add,  Kind::subtract,       Kind::multiply,       Kind::divide,   Kind::fully_connected,
      Kind::conv, Kind::depthwise_conv, Kind::conv_transpose, Kind::max_pool, Kind::avg_pool};
  return std::ranges::find(kinds, kind) != std::end(kinds);
}

class Assembly {
 public:
  Assembly(const Graph& body, ProgramBuilder& builder)
      : body_(body), builder_(builder), ids_(body.value_limit(), -1), writers_(body.value_limit(), -1) {}

  pte::Delegate run() {
    for (const Value input : body_.inputs()) graph_.inputs.push_back(id({input.type(), input}));
    for (const Node* node : body_.nodes())
      if (!node->as<Constant>()) append(*node, plan(*node));
    for (const Value output : body_.outputs()) graph_.outputs.push_back(ids_[output.id()]);
    return {"XnnpackBackend", xnn::write(graph_), {blobs_.begin(), blobs_.end()}};
  }

 private:
  int id(const Plan::Tensor& tensor) {
    const bool shared = tensor.value && !tensor.packed;
    if (shared && ids_[tensor.value.id()] >= 0) return ids_[tensor.value.id()];
    const DType dtype = tensor.type.dtype;
    xnn::Value value{dtype == DType::f32   ? xnn::Datatype::f32
                     : dtype == DType::f16 ? xnn::Datatype::f16
                                           : xnn::Datatype::quint8};
    // These are only a first guess: each call works the sizes out again.
    for (const Size& size : tensor.type.shape) value.dims.push_back(std::max<int64_t>(size.sample(), 1));
    if (tensor.data) {
      const int blob = *blobs_.insert(builder_.blob(*tensor.data)).first;
      value.constant = {pte::blob_key(builder_.program, blob), builder_.program.blobs[blob].size};
    }
    const int index = static_cast<int>(graph_.values.size());
    graph_.values.push_back(std::move(value));
    if (shared) ids_[tensor.value.id()] = index;
    return index;
  }

  // Makes a clamp the limits of the node before it, if nothing else wants that node's result.
  bool fuse(const Node& node, const xnn::Node& clamp) {
    const int writer = writers_[node.input().id()];
    if (clamp.kind != Kind::clamp || writer < 0 || node.input().uses().size() != 1 ||
        !can_clamp(graph_.nodes[writer].kind))
      return false;
    graph_.nodes[writer].min = clamp.min;
    graph_.nodes[writer].max = clamp.max;
    ids_[node.output().id()] = ids_[node.input().id()];
    return true;
  }

  void append(const Node& node, const Plan& plan) {
    if (fuse(node, plan.nodes.back())) return;
    builder_.oldest_runtime = std::max(builder_.oldest_runtime, plan.oldest_runtime());
    std::vector<int> ids;
    for (const Plan::Tensor& tensor : plan.tensors) ids.push_back(id(tensor));
    const uint32_t handle = builder_.debug_handle(node);
    for (xnn::Node each : plan.nodes) {
      for (int& input : each.inputs) input = ids[input];
      each.output = ids[each.output];
      each.debug_handle = handle;
      graph_.nodes.push_back(std::move(each));
    }
    writers_[node.output().id()] = static_cast<int>(graph_.nodes.size()) - 1;
  }

  const Graph& body_;
  ProgramBuilder& builder_;
  xnn::Graph graph_;
  std::vector<int> ids_, writers_;  // For each of our values: XNNPACK's, and the node that writes that.
  std::set<int> blobs_;
};

}  // namespace

pte::Delegate emit_delegate(const Graph& body, ProgramBuilder& builder) { return Assembly(body, builder).run(); }

}  // namespace ptec::xnnpack

#include "backends/xnnpack/payload.h"

#include <algorithm>
#include <set>

#include "backends/xnnpack/plan.h"
#include "ops/elementwise.h"

namespace ptec::xnnpack {
namespace {

class Assembly {
 public:
  Assembly(const Graph& body, ProgramBuilder& builder)
      : body_(body), builder_(builder), ids_(body.value_limit(), -1), writers_(body.value_limit(), -1) {}

  pte::Delegate run() {
    for (const Node* node : body_.nodes())
      if (!node->as<Constant>()) append(*node, plan(*node));
    for (const Value input : body_.inputs()) graph_.inputs.push_back(ids_[input.id()]);
    for (const Value output : body_.outputs()) graph_.outputs.push_back(ids_[output.id()]);
    return {"XnnpackBackend", xnn::write(graph_), {blobs_.begin(), blobs_.end()}};
  }

 private:
  xnn::Data data(const Constant& constant) {
    const int blob = *blobs_.insert(builder_.blob(constant)).first;
    return {pte::blob_key(builder_.program, blob), builder_.program.blobs[blob].size};
  }

  int id(const Plan::Tensor& tensor) {
    int own = -1;
    int& index = !tensor.value || tensor.packed ? own
                 : tensor.format.datatype == xnn::Datatype::qdint8
                     ? rounded_.emplace(std::pair(tensor.value.id(), tensor.format.nonbatch_dims), -1).first->second
                     : ids_[tensor.value.id()];
    if (index >= 0) return index;
    xnn::Value value = tensor.format;
    // These are only a first guess: each call works the sizes out again.
    for (const Size& size : tensor.type.shape) value.dims.push_back(std::max<int64_t>(size.sample(), 1));
    if (tensor.data) value.constant = data(*tensor.data);
    if (tensor.scales) value.scales = data(*tensor.scales);
    graph_.values.push_back(std::move(value));
    return index = static_cast<int>(graph_.values.size()) - 1;
  }

  // Makes a clamp the limits of the node before it, if nothing else wants that node's result.
  bool fuse(const Node& node, const xnn::Node& clamp) {
    const int writer = writers_[node.input().id()];
    if (!node.as<Clamp>() || writer < 0 || node.input().uses().size() != 1 || !can_clamp(graph_.nodes[writer].kind))
      return false;
    graph_.nodes[writer].min = clamp.min;
    graph_.nodes[writer].max = clamp.max;
    ids_[node.output().id()] = ids_[node.input().id()];
    return true;
  }

  void append(const Node& node, const Plan& plan) {
    if (fuse(node, plan.nodes.back())) return;
    builder_.oldest_runtime = std::max(builder_.oldest_runtime, plan.oldest_runtime());
    std::vector<int> ids(plan.tensors.size(), -1);
    const auto id_of = [&](int tensor) {
      return ids[tensor] >= 0 ? ids[tensor] : ids[tensor] = id(plan.tensors[tensor]);
    };
    const uint32_t handle = builder_.debug_handle(node);
    for (xnn::Node each : plan.nodes) {
      for (int& input : each.inputs) input = id_of(input);
      const size_t known = graph_.values.size();
      // Layers that read one tensor share its dynamic rounding.
      if ((each.output = id_of(each.output)) < known) continue;
      each.debug_handle = handle;
      graph_.nodes.push_back(std::move(each));
    }
    writers_[node.output().id()] = static_cast<int>(graph_.nodes.size()) - 1;
  }

  const Graph& body_;
  ProgramBuilder& builder_;
  xnn::Graph graph_;
  std::vector<int> ids_, writers_;  // For each of our values: XNNPACK's, and the node that writes that.
  std::map<std::pair<int, int>, int> rounded_;
  std::set<int> blobs_;
};

}  // namespace

EmittedPartition emit_delegate(const Graph& body, ProgramBuilder& builder) { return {Assembly(body, builder).run()}; }

}  // namespace ptec::xnnpack

#include "backends/xnnpack/assemble.h"

#include <algorithm>
#include <tuple>

#include "ops/elementwise.h"

namespace ptec::xnnpack {
namespace {

class Assembly {
 public:
  Assembly(const Graph& body, ProgramBuilder& builder)
      : body_(body), builder_(builder), places_(body.value_limit(), -1), writers_(body.value_limit(), -1) {}

  Subgraph run() {
    for (const Node* node : body_.nodes())
      if (!node->as<Constant>()) append(*node, plan(*node));
    for (const Value input : body_.inputs()) whole_.inputs.push_back(places_[input.id()]);
    for (const Value output : body_.outputs()) whole_.outputs.push_back(places_[output.id()]);
    return std::move(whole_);
  }

 private:
  // XNNPACK lays a dynamically quantized tensor out for the first layer that reads it, by the layer's kind and weights.
  // So only layers that are alike in those may share one.
  int& quantized_place(const Plan& plan, const Plan::Tensor& tensor) {
    const xnn::Node& layer = plan.nodes.back();
    const std::tuple use(tensor.value.id(), layer.kind, plan.tensors[layer.inputs[1]].format.datatype);
    return quantized_places_.try_emplace(use, -1).first->second;
  }

  int place(const Plan& plan, const Plan::Tensor& tensor) {
    int unshared = -1;
    int& at = !tensor.value || tensor.packed                    ? unshared
              : tensor.format.datatype == xnn::Datatype::qdint8 ? quantized_place(plan, tensor)
                                                                : places_[tensor.value.id()];
    if (at < 0) {
      at = static_cast<int>(whole_.tensors.size());
      whole_.tensors.push_back(tensor);
    }
    return at;
  }

  // Makes a clamp the limits of the node before it, if nothing else wants that node's result.
  bool fuse(const Node& node, const xnn::Node& clamp) {
    const int writer = writers_[node.input().id()];
    if (!node.as<Clamp>() || writer < 0 || node.input().uses().size() != 1 || !can_clamp(whole_.nodes[writer].kind))
      return false;
    whole_.nodes[writer].min = clamp.min;
    whole_.nodes[writer].max = clamp.max;
    places_[node.output().id()] = places_[node.input().id()];
    return true;
  }

  void append(const Node& node, const Plan& plan) {
    if (fuse(node, plan.nodes.back())) return;
    std::vector<int> places(plan.tensors.size(), -1);
    const auto place_of = [&](int tensor) {
      if (places[tensor] < 0) places[tensor] = place(plan, plan.tensors[tensor]);
      return places[tensor];
    };
    const uint32_t handle = builder_.debug_handle(node);
    for (xnn::Node each : plan.nodes) {
      for (int& input : each.inputs) input = place_of(input);
      const size_t earlier_tensors = whole_.tensors.size();
      each.output = place_of(each.output);
      // An earlier layer has quantized this input already.
      if (each.output < earlier_tensors) continue;
      each.debug_handle = handle;
      whole_.nodes.push_back(std::move(each));
    }
    writers_[node.output().id()] = static_cast<int>(whole_.nodes.size()) - 1;
  }

  const Graph& body_;
  ProgramBuilder& builder_;
  Subgraph whole_;
  std::vector<int> places_, writers_;  // For each of our values: its tensor, and the node that writes that.
  std::map<std::tuple<int, xnn::Kind, xnn::Datatype>, int> quantized_places_;
};

}  // namespace

Subgraph assemble(const Graph& body, ProgramBuilder& builder) { return Assembly(body, builder).run(); }

}  // namespace ptec::xnnpack

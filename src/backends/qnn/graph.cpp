#include "backends/qnn/graph.h"

#include "backends/qnn/plan.h"

namespace ptec::qnn {
namespace {

// The runtime hands buffers over as they are, so at the border a tensor has our type, not the one used inside.
Tensor as_passed(Tensor tensor, const Type& type) {
  if (type.dtype == DType::i64) tensor.type = Datatype::i64;
  if (type.encoding && lowest(type.dtype) < 0) {
    tensor.type = type.dtype == DType::i8 ? Datatype::q8 : Datatype::q16;
    tensor.quantization.offsets = {-type.encoding->zero_points[0]};
  }
  return tensor;
}

}  // namespace

qnn::Graph graph_of(const ptec::Graph& body, const std::string& name) {
  qnn::Graph graph{name};
  std::vector<int> places(body.value_limit(), -1);
  const auto add = [&](Tensor tensor) {
    graph.tensors.push_back(std::move(tensor));
    return static_cast<int>(graph.tensors.size()) - 1;
  };
  std::vector<qnn::Node> last;
  // The runtime sorts inputs by the number in their names, and takes outputs in the order in which they were made.
  const auto add_ports = [&](const Values& values, Tensor::Kind kind, const char* prefix) {
    for (size_t k = 0; k < values.size(); ++k) {
      const Type& type = values[k].type();
      const Tensor inside = declare(type);
      Tensor passed = as_passed(inside, type);
      passed.kind = kind;
      passed.name = fmt::format("{}_{}_", prefix, k);
      const int port = add(passed), place = places[values[k].id()] = passed.type == inside.type ? port : add(inside);
      const char* conversion = type.encoding ? "Convert" : "Cast";
      if (place != port && kind == Tensor::input) graph.nodes.push_back({conversion, {port}, {place}});
      if (place != port && kind == Tensor::output) last.push_back({conversion, {place}, {port}});
    }
  };
  add_ports(body.inputs(), Tensor::input, "input");
  add_ports(body.outputs(), Tensor::output, "output");
  for (const ptec::Node* node : body.nodes()) {
    if (node->as<Constant>()) continue;
    Plan p = plan(*node);
    for (Tensor& tensor : p.tensors)
      if (tensor.load)
        tensor.load = [load = tensor.load, layer = to_string(node->origin())] { return within(layer, load); };
    std::vector<int> own(p.tensors.size(), -1);
    for (qnn::Node& step : p.nodes) {
      for (std::vector<int>* list : {&step.inputs, &step.outputs})
        for (int& k : *list) {
          int& place = p.values[k] ? places[p.values[k].id()] : own[k];
          k = place >= 0 ? place : place = add(std::move(p.tensors[k]));
        }
      graph.nodes.push_back(std::move(step));
    }
  }
  graph.nodes.insert(graph.nodes.end(), last.begin(), last.end());
  return graph;
}

}  // namespace ptec::qnn

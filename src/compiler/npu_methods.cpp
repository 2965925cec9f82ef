#include "compiler/npu_methods.h"

#include <algorithm>

#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::inline compiler {
namespace {

class SizeFixer : public Fields {
 public:
  explicit SizeFixer(const Bindings& sizes) : sizes_(sizes) {}
  using Fields::operator();
  void operator()(const char*, Size& size) override { size = size.evaluate(sizes_); }
  void operator()(const char*, Shape& shape) override { shape = shape_of(evaluate(shape, sizes_)); }

 private:
  const Bindings& sizes_;
};

// Graph::splice, at fixed sizes. Without `keeps_origins`, the copies take the graph's current one.
Values splice_at(Graph& graph, const Graph& other, const Values& inputs, const Bindings& sizes, bool keeps_origins) {
  Values copies(other.value_limit());
  for (size_t k = 0; k < inputs.size(); ++k) copies[other.inputs()[k].id()] = inputs[k];
  const auto copied = [&](Values values) {
    for (Value& x : values) x = copies[x.id()];
    return values;
  };
  for (const Node* node : other.nodes()) {
    if (keeps_origins) graph.set_origin(*node);
    const Values results = graph.add_node(at_sizes(node->op(), sizes), copied(node->inputs())).outputs();
    for (size_t k = 0; k < results.size(); ++k) copies[node->output(k).id()] = results[k];
  }
  return copied(other.outputs());
}

// The same levels, counted from 0, which is how the NPU holds them anyway.
Type as_unsigned(const Type& type) {
  Encoding encoding = *type.encoding;
  const auto shift = static_cast<int32_t>(-lowest(type.dtype));
  encoding.min += shift;
  encoding.max += shift;
  encoding.zero_points[0] += shift;
  return encoded(byte_size(type.dtype) == 1 ? DType::u8 : DType::u16, encoding);
}

}  // namespace

Op at_sizes(const Op& op, const Bindings& sizes) {
  std::optional<Op> copy;
  if (op.is_static()) return op;
  visit_op<Reshape, Expand, Slice, Pad, Iota, SizeValue>(op, [&](const auto& each) { copy.emplace(each); });
  require(copy.has_value(), "its {} depends on the number of tokens", op.info().name);
  SizeFixer fixer(sizes);
  copy->fields(fixer);
  return *copy;
}

Types cache_encodings(const SplitDecoder& split) {
  Types encodings;
  for (const Value cache : std::span(split.stack.graph->inputs()).subspan(1, split.caches)) {
    const auto* quantize = cache.uses().at(0).node->as<Quantize>();
    if (!quantize || (!encodings.empty() && quantize->to.dtype != encodings[0].dtype)) return {};
    encodings.push_back(quantize->to);
  }
  return encodings;
}

Method join_decoder(const SplitDecoder& split, int64_t length, int64_t context) {
  const Graph& stack = *split.stack.graph;
  const Bindings sizes = split.sizes(length, context - length);
  Method method{.inputs = {{"tokens"}, {"mask"}, {"positions"}}, .outputs = split.stack.outputs};
  method.host_lends_memory = true;
  Graph& graph = *method.graph;
  const Value tokens = graph.add_input({DType::i64, {1, length}});
  const Value mask = graph.add_input({DType::f32, {1, 1, length, context}});
  const Value positions = graph.add_input({DType::i32, {1, length}});
  Values inputs = splice_at(graph, *split.lookup, {tokens}, sizes, /*keeps_origins=*/true);

  Types passed = cache_encodings(split);
  for (Type& type : passed) type = as_unsigned(type);
  for (size_t k = 0; k < split.caches; ++k) {
    const Value x = stack.inputs()[k + 1];
    method.inputs.push_back(split.stack.inputs[k + 1]);
    graph.set_origin(*x.uses().at(0).node);
    const Shape shape = shape_of(evaluate(x.shape(), sizes));
    inputs.push_back(passed.empty() ? cast(graph.add_input({DType::f32, shape}), x.dtype())
                                    : add_op(Dequantize{}, {graph.add_input(passed[k].with(shape))}));
  }

  graph.set_origin(
      Origin{.op = "masks and positions", .placement = {Placement::on_host, "it is worked out ahead of the NPU"}});
  const Value start = reshape(slice(cast(positions, DType::i64), 1, 0, 1), {1});
  for (const Value x : splice_at(graph, *split.preamble, {start, mask}, sizes, /*keeps_origins=*/false))
    inputs.push_back(x);

  Values outputs = splice_at(graph, stack, inputs, sizes, /*keeps_origins=*/true);
  for (size_t k = 0; k < outputs.size(); ++k) {
    graph.set_origin(outputs[k].producer());
    outputs[k] =
        k == 0 || passed.empty() ? cast(outputs[k], DType::f32) : add_op(Quantize{passed[k - 1]}, {outputs[k]});
  }
  graph.set_outputs(outputs);
  for (Node* node : graph.nodes())
    if (!node->erased()) graph.erase_if_dead(*node);
  return method;
}

}  // namespace ptec::inline compiler

#include <algorithm>

#include "backends/xnnpack/builders.h"
#include "ops/quantize.h"

namespace ptec::xnnpack {

xnn::Node& direct(Plan& p, const Node& n, Kind kind) {
  xnn::Node node{kind};
  for (const Value x : n.inputs()) node.inputs.push_back(p.use(x));
  node.output = p.use(n.output());
  return p.nodes.emplace_back(node);
}

Constant filled(DType dtype, const Ints& sizes, double value) {
  return Constant(Tensor::of(dtype, sizes, std::vector(product(sizes), value)));
}

int reshaped(Plan& p, int input, int output) {
  Ints sizes;
  for (const Size& size : p.tensors[output].type.shape) sizes.push_back(size.is_static() ? size.value() : 0);
  require(std::ranges::count(sizes, 0) <= 1, "XNNPACK can reshape with only one size that varies");
  return p.add({.kind = Kind::reshape, .inputs = {input}, .output = output, .first = sizes});
}

int Plan::add(Tensor tensor) {
  const Type& type = tensor.type;
  if (const Encoding* e = type.encoding.get();
      e && byte_size(type.dtype) == 1 && e->block.empty() && std::isnormal(e->scales[0])) {
    tensor.format = {.datatype = type.dtype == DType::i8 ? xnn::Datatype::qint8 : xnn::Datatype::quint8,
                     .scale = e->scales[0],
                     .zero_point = e->zero_points[0]};
  } else {
    require(type.dtype == DType::f32 || type.dtype == DType::f16, "XNNPACK does not compute in {}", type.dtype);
    tensor.format = {type.dtype == DType::f32 ? xnn::Datatype::f32 : xnn::Datatype::f16};
  }
  require(type.rank() <= highest_rank, "XNNPACK takes at most {} axes, not {}", highest_rank, type.rank());
  require(type.count() != 0, "XNNPACK does not take empty tensors");
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size()) - 1;
}

bool can_clamp(Kind kind) {
  constexpr Kind kinds[] = {
      Kind::add,  Kind::subtract,       Kind::multiply,       Kind::divide,   Kind::fully_connected,
      Kind::conv, Kind::depthwise_conv, Kind::conv_transpose, Kind::max_pool, Kind::avg_pool};
  return std::ranges::find(kinds, kind) != std::end(kinds);
}

Runtime Plan::oldest_runtime() const {
  const auto has = [&](Kind kind) { return std::ranges::find(nodes, kind, &xnn::Node::kind) != nodes.end(); };
  if (has(Kind::approx_gelu)) return Runtime::v1_6;
  return has(Kind::sin) || has(Kind::cos) ? Runtime::v1_1 : Runtime::v1_0;
}

Plan plan(const Node& node) {
  Plan result;
  const bool known = plan_float(result, node) || plan_quantized(result, node);
  if (!node.as<Quantized>()) keep_weights_quantized(result);
  require(known, "XNNPACK has no {}", node.op().info().name);
  require(!std::ranges::all_of(node.inputs(), &Value::constant),
          "its operands are all constant, but its result is too large to store");
  return result;
}

}  // namespace ptec::xnnpack

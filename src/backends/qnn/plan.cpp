#include "backends/qnn/plan.h"

#include <algorithm>
#include <utility>

#include "backends/qnn/builders.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"

namespace ptec::qnn {
namespace {

Ints declared_sizes(const Ints& sizes) {
  return sizes.empty() || sizes.size() > highest_rank ? Ints{product(sizes)} : sizes;
}

void check_sizes(const Type& type) {
  require(type.is_static(), "the NPU needs fixed sizes");
  require(type.count() != 0, "QNN has no empty tensors");
}

Ints at_least_1d(const Ints& sizes) { return sizes.empty() ? Ints{1} : sizes; }

// Saturation does a clamp for nothing, unless the levels reach past its limits.
void clamp_result(Plan& p, const Clamp& limits) {
  const int result = p.nodes.back().outputs[0];
  const Quantization q = p.tensors[result].quantization;
  if (q.scales.empty()) return;
  const int top = (1 << 8 * byte_size(p.tensors[result].type)) - 1;
  if (limits.min / q.scales[0] < q.offsets[0] + 0.5 && limits.max / q.scales[0] > q.offsets[0] + top - 0.5) return;
  int unclamped = p.nodes.back().inputs[0];
  if (p.nodes.back().type == "Reshape" && p.tensors[unclamped].sizes == p.tensors[result].sizes)
    p.nodes.pop_back();
  else
    unclamped = p.nodes.back().outputs[0] = p.like(result, p.tensors[result].sizes);
  if (limits.min == 0 && limits.max == INFINITY) {
    p.add("Relu", {unclamped}, result);
    return;
  }
  const double low = std::max<double>(limits.min, q.offsets[0] * q.scales[0]),
               high = std::min<double>(limits.max, (q.offsets[0] + top) * q.scales[0]);
  p.add("ReluMinMax", {unclamped}, result, {real("min_value", low), real("max_value", high)});
}

// Even quantized values pass through fp16 here and there. A float's range is known if it is quantized next to the node.
void check_range(Value x) {
  const Encoding* e = x.type().encoding.get();
  if (x.from<Dequantize>()) e = x.producer().input().type().encoding.get();
  if (x.uses().size() == 1 && x.uses()[0].node->as<Quantize>()) e = x.uses()[0].node->output().type().encoding.get();
  if (!e || x.constant()) return;
  const double reach =
      static_cast<double>(std::max(e->max - e->zero_points[0], e->zero_points[0] - e->min)) * e->scales[0];
  require(reach <= largest_half, "its range, up to {:.0f}, is beyond fp16", reach);
}

// What Qualcomm's validator lets through, to give wrong numbers later.
void check_encodings(const Plan& p) {
  for (const Tensor& tensor : p.tensors)
    for (const float scale : tensor.quantization.scales)
      require(std::isnormal(scale) && scale > 0, "QNN cannot work with a scale of {}", scale);
  for (const qnn::Node& node : p.nodes) {
    const Tensor &from = p.tensors[node.inputs[0]], &to = p.tensors[node.outputs[0]];
    ensure(node.type != "Reshape" || (from.type == to.type && from.quantization == to.quantization),
           "a QNN reshape keeps the encoding");
  }
}

}  // namespace

Tensor declare(const Type& type) {
  check_sizes(type);
  require(type.largest_bytes() <= INT32_MAX, "QNN has no tensors of 2 GB or more");
  Tensor tensor{.sizes = declared_sizes(fixed(type.shape))};
  if (const Encoding* e = type.encoding.get()) {
    require(e->block.empty() && byte_size(type.dtype) <= 2, "QNN's activations have 8 or 16 bits, and one scale");
    tensor.type = byte_size(type.dtype) == 2 ? Datatype::uq16 : Datatype::uq8;
    tensor.quantization = {e->scales, {static_cast<int32_t>(lowest(type.dtype)) - e->zero_points[0]}};
    return tensor;
  }
  switch (type.dtype) {
    case DType::boolean: tensor.type = Datatype::boolean; break;
    // QNN's plain bytes can be read as signed ones.
    case DType::u8: return {.type = Datatype::uq8, .sizes = tensor.sizes, .quantization = {{1}, {0}}};
    case DType::i32:
    case DType::i64: tensor.type = Datatype::i32; break;
    case DType::f16: tensor.type = Datatype::f16; break;
    case DType::f32: break;
    default: throw Error("the NPU has no {}", type.dtype);
  }
  return tensor;
}

int Plan::add(Tensor tensor, Value value) {
  tensors.push_back(std::move(tensor));
  values.push_back(value);
  return static_cast<int>(tensors.size()) - 1;
}

int Plan::add(std::string type, std::vector<int> inputs, int output, std::vector<Parameter> parameters) {
  nodes.push_back({std::move(type), std::move(inputs), {output}, std::move(parameters)});
  return output;
}

int Plan::like(int tensor, const Ints& sizes) {
  require(sizes.size() <= highest_rank, "QNN's ranks end at {}, and no reshape brings this op down to that",
          highest_rank);
  return add(
      {.type = tensors[tensor].type, .sizes = declared_sizes(sizes), .quantization = tensors[tensor].quantization});
}

int Plan::view(int tensor, const Ints& sizes) {
  const bool same = tensors[tensor].sizes == at_least_1d(sizes);
  return same ? tensor : add("Reshape", {tensor}, like(tensor, sizes));
}

int Plan::in(size_t k, const Ints& sizes) {
  const Value x = operand(k);
  if (!x.constant()) return view(add(declare(x.type()), x), sizes);
  Values peers = source_->outputs();
  peers.insert(peers.end(), source_->inputs().begin(), source_->inputs().end());
  const auto peer = std::ranges::find_if(peers, [](Value y) { return y.type().encoding && !y.constant(); });
  Tensor data = constant_operand(*x.constant(), peer == peers.end() ? Tensor() : declare(peer->type()));
  require(sizes.size() <= highest_rank, "QNN's ranks end at {}", highest_rank);
  data.sizes = declared_sizes(sizes);
  return add(std::move(data));
}

int Plan::out(const Ints& sizes, size_t k) {
  const int result = add(declare(source_->output(k).type()), source_->output(k));
  if (tensors[result].sizes == at_least_1d(sizes)) return result;
  const int written = like(result, sizes);
  last_.push_back({"Reshape", {written}, {result}});
  return written;
}

int Plan::number(int tensor, double value) {
  Tensor data{.kind = Tensor::constant,
              .type = tensors[tensor].type,
              .sizes = {1},
              .quantization = tensors[tensor].quantization};
  const int width = byte_size(data.type);
  DType dtype = data.type == Datatype::f32 ? DType::f32 : data.type == Datatype::f16 ? DType::f16 : DType::i32;
  if (is_quantized(data))
    value = std::clamp(std::round(value / data.quantization.scales[0]) - data.quantization.offsets[0], 0.0,
                       (1 << 8 * width) - 1.0);
  data.load = [=] { return ptec::Tensor::of(dtype, {1}, std::span(&value, 1)).bytes().slice(0, width); };
  return add(std::move(data));
}

void Plan::finish() { nodes.insert(nodes.end(), last_.begin(), last_.end()); }

Ints around(const Ints& sizes, int64_t& axis) {
  if (sizes.size() <= natural_rank) return sizes;
  const Lanes lanes(sizes, axis);
  axis = 1;
  return lanes.inner == 1 ? Ints{lanes.outer, lanes.size} : Ints{lanes.outer, lanes.size, lanes.inner};
}

void merge_alike(std::vector<Ints>& shapes, const std::function<int(size_t axis)>& kind) {
  if (shapes[0].size() <= natural_rank) return;
  std::vector<Ints> merged(shapes.size());
  std::optional<int> previous;
  for (size_t axis = 0; axis < shapes[0].size(); ++axis) {
    if (std::ranges::all_of(shapes, [&](const Ints& shape) { return shape[axis] == 1; })) continue;
    const bool joins = std::exchange(previous, kind(axis)) == kind(axis);
    for (size_t k = 0; k < shapes.size(); ++k)
      (joins ? merged[k].back() : merged[k].emplace_back(1)) *= shapes[k][axis];
  }
  shapes = merged;
}

Plan plan(const ptec::Node& node) {
  Plan p(node);
  const auto* quantized = node.as<Quantized>();
  require(!quantized || !quantized->dynamic, "the NPU has no dynamic quantization");
  for (const Values* values : {&node.inputs(), &node.outputs()})
    for (const Value x : *values) check_sizes(x.type());
  require(node.op().is_static(), "the NPU needs fixed sizes");
  const Op& op = quantized ? quantized->inner : node.op();
  const auto is_byte = [](Value x) { return x.dtype() == DType::u8 && !x.type().encoding; };
  require(op.has(moves_data) || op.as<Cast>() || std::ranges::none_of(node.inputs(), is_byte),
          "QNN's arithmetic on bytes saturates, where PyTorch's wraps around");
  require(plan_math(p, op) || plan_movement(p, op) || plan_layers(p, op), "QNN has no such op");
  if (quantized) clamp_result(p, quantized->limits);
  p.finish();
  check_encodings(p);
  for (const Value x : p.values)
    if (x) check_range(x);
  return p;
}

}  // namespace ptec::qnn

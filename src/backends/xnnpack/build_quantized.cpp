// Quantized nodes. Each is planned as its float op, and the plan's tensors then get their quantized types.
#include <algorithm>
#include <cfloat>

#include "backends/quantized.h"
#include "backends/xnnpack/builders.h"
#include "ops/quantize.h"

namespace ptec::xnnpack {
namespace {

using xnn::Datatype;

bool is_any(Kind kind, std::initializer_list<Kind> kinds) { return std::ranges::find(kinds, kind) != kinds.end(); }
double scale_of(const Plan& p, int tensor) { return p.tensors[tensor].type.encoding->scales[0]; }

// Gives the node's filter its integers. Returns the scale of each output channel, or nothing for groups.
std::vector<float> use_integers(Plan& p, const xnn::Node& node, bool allow_4_bits, bool allow_groups) {
  Plan::Tensor& filter = p.tensors[node.inputs[1]];
  const Constant* source = filter.data ? quantized_source(*filter.data) : nullptr;
  require(source && source->type().dtype == DType::i8 && filter.type.dtype == DType::f32,
          "XNNPACK needs int8 or 4-bit weights here");
  const Constant integers = *source;
  const Type& type = integers.type();
  const Encoding& e = *type.encoding;
  require(std::ranges::all_of(e.zero_points, [](int32_t zero) { return zero == 0; }),
          "XNNPACK's weights have no zero point");
  require(std::ranges::min(e.scales) >= FLT_MIN, "XNNPACK refuses a denormal scale");
  const int axis = node.kind == Kind::depthwise_conv ? 3 : 0;
  const int64_t channels = type.size(axis).value();
  const Ints counts = block_counts(type);
  const bool grouped = product(counts) != 1 && (counts[axis] != channels || product(counts) != channels);
  const bool nibbles =
      allow_4_bits && node.kind == Kind::fully_connected && is_4_bit(type) && type.size(1).value() % 2 == 0;
  require(!grouped || (allow_groups && nibbles && counts[0] == channels && e.block[1] % 32 == 0),
          "XNNPACK takes groups only of 4-bit weights, in multiples of 32, with dynamic activations");
  std::vector<float> scales = e.scales.size() == 1 ? std::vector(channels, e.scales[0]) : e.scales;
  filter.value = {};
  // These are the forms in which a lookup reads a table, so that one which is tied to a layer is stored once.
  filter.data = nibbles ? pack_nibbles(integers) : bare_levels(integers);
  filter.scales = Constant((grouped ? Tensor(DType::bf16, counts) : Tensor(DType::f32, {channels, 1})).assign(scales));
  filter.format = {.datatype = grouped   ? Datatype::qbint4
                               : nibbles ? Datatype::qcint4
                                         : Datatype::qcint8,
                   .channel_dim = axis,
                   .group_size = grouped ? static_cast<int>(e.block[1]) : 0};
  return grouped ? std::vector<float>{} : scales;
}

// The bias in units of `unit` times each channel's scale.
std::vector<double> scaled_bias(const Plan& p, const xnn::Node& node, const std::vector<float>& scales, double unit) {
  std::vector<double> bias = p.tensors[node.inputs[2]].data->load().values<double>();
  for (size_t k = 0; k < bias.size(); ++k) bias[k] /= unit * scales[k];
  return bias;
}

void make_static_filter(Plan& p, xnn::Node& node) {
  const std::vector<float> scales = use_integers(p, node, false, false);
  const double input = scale_of(p, node.inputs[0]);
  require(input * std::ranges::max(scales) / scale_of(p, node.output) < 256,
          "its output scale is too small for XNNPACK");
  // It costs no time, and the weight cache tells the uses of a filter apart by their biases.
  if (node.inputs.size() < 3) node.inputs.push_back(p.constant(filled(DType::f32, {std::ssize(scales)}, 0), true));
  std::vector<double> bias = scaled_bias(p, node, scales, input);
  for (double& level : bias)
    require(std::abs(level = std::nearbyint(level)) < 0x1p30, "its bias is too large for 32 bits");
  p.tensors[node.inputs[2]] = {.type = {DType::i32, {std::ssize(bias)}},
                               .data = Constant(Tensor(DType::i32, {std::ssize(bias)}).assign(bias)),
                               .packed = true,
                               .format = {Datatype::qcint32},
                               .scales = p.tensors[node.inputs[1]].scales};
}

void make_static(Plan& p, xnn::Node& node) {
  const size_t activations = has_filter(node.kind) ? 1 : node.inputs.size();
  for (const int k : std::span(node.inputs).first(activations)) {
    const Plan::Tensor input = p.tensors[k];
    if (const Constant* source = input.data ? quantized_source(*input.data) : nullptr)
      p.tensors[k] = p.tensors[p.constant(*source)];
    require(p.tensors[k].format.datatype == Datatype::qint8, "XNNPACK needs all of its operands in int8");
  }
  require(p.tensors[node.output].format.datatype == Datatype::qint8, "XNNPACK needs its result in int8");
  const double output = scale_of(p, node.output);
  const auto within = [](double ratio, double least) { return ratio >= least && ratio < 256; };
  const auto all_inputs = [&](const auto& test) { return std::ranges::all_of(node.inputs, test); };
  if (has_filter(node.kind)) {
    make_static_filter(p, node);
  } else if (is_any(node.kind, {Kind::add, Kind::subtract})) {
    require(all_inputs([&](int k) { return within(scale_of(p, k) / output, 0x1p-10); }),
            "its scales are too far apart for XNNPACK");
  } else if (node.kind == Kind::multiply) {
    require(within(scale_of(p, node.inputs[0]) * scale_of(p, node.inputs[1]) / output, 0x1p-16),
            "its scales are too far apart for XNNPACK");
  } else if (is_any(node.kind, {Kind::max_pool, Kind::concatenate, Kind::resize_bilinear, Kind::pad})) {
    require(all_inputs([&](int k) { return *p.tensors[k].type.encoding == *p.tensors[node.output].type.encoding; }),
            "XNNPACK needs one encoding across it");
  } else {
    require(is_any(node.kind, {Kind::convert, Kind::clamp, Kind::global_avg_pool, Kind::sigmoid, Kind::tanh,
                               Kind::hardswish, Kind::gelu, Kind::elu}) &&
                within(2 * scale_of(p, node.inputs[0]) / output, 0x1p-7),
            "XNNPACK does not do it in int8");
  }
}

void make_dynamic(Plan& p, int64_t axes) {
  xnn::Node node = p.nodes[0];
  const bool pointwise = node.kind == Kind::conv && node.window.is_pointwise();
  const int input = node.inputs[0], shared = node.kind == Kind::conv && !pointwise ? 3 : 1;
  require(is_any(node.kind, {Kind::fully_connected, Kind::conv}) && axes >= shared,
          "XNNPACK rounds dynamically before linear layers and plain convolutions only");
  use_integers(p, node, true, true);
  // XNNPACK would do this itself, and give the quantized input a range for each pixel, whatever else reads it.
  if (pointwise) {
    Type& filter = p.tensors[node.inputs[1]].type;
    filter = filter.with(Shape{filter.size(0), filter.size(3)});
    node.kind = Kind::fully_connected;
  }
  p.tensors.push_back({.type = p.tensors[input].type,
                       .value = p.tensors[input].value,
                       .format = {.datatype = Datatype::qdint8, .nonbatch_dims = shared}});
  node.inputs[0] = static_cast<int>(p.tensors.size()) - 1;
  p.nodes = {{Kind::convert, {input}, node.inputs[0]}, node};
}

void build(Plan& p, const Node& n, const Quantized& op) {
  Graph scratch;
  Values floats;
  for (const Value x : n.inputs())
    floats.push_back(x.constant() ? scratch.add(*x.constant()) : scratch.add_input(x.type().with(DType::f32)));
  const Node& inner = scratch.add_node(op.inner, floats);
  require(!std::ranges::all_of(floats, &Value::constant) && plan_float(p, inner) && p.nodes.size() == 1,
          "XNNPACK does not do it in int8");
  for (size_t k = 0, planned = p.tensors.size(); k < planned; ++k) {
    const Value stand_in = p.tensors[k].value;
    if (!stand_in) continue;
    const Value actual =
        stand_in == inner.output() ? n.output() : n.input(std::ranges::find(floats, stand_in) - floats.begin());
    p.tensors[k] = Plan::Tensor(p.tensors[p.use(actual)]);
  }
  if (op.dynamic) return make_dynamic(p, op.dynamic);
  xnn::Node& node = p.nodes[0];
  if (op.limits.min != -INFINITY || op.limits.max != INFINITY) {
    if (node.kind == Kind::convert) node.kind = Kind::clamp;
    require(op.limits.min < op.limits.max && (can_clamp(node.kind) || op.inner.as<Cast>()),
            "XNNPACK cannot clamp its result");
    node.min = static_cast<float>(op.limits.min);
    node.max = static_cast<float>(op.limits.max);
  }
  make_static(p, node);
  // XNNPACK folds a clamp into the node before it, even one that cannot requantize.
  if (const Type input = p.tensors[node.inputs[0]].type; node.kind == Kind::clamp && input != n.output().type()) {
    const int output = node.output;
    const int clamped = node.output = p.temporary(input);
    p.add({Kind::convert, {clamped}, output});
  }
}

void build(Plan& p, const Node& n, const Quantize&) { direct(p, n, Kind::convert); }

void build(Plan& p, const Node& n, const Dequantize& op) {
  require(op.to == DType::f32, "XNNPACK dequantizes to f32 only");
  direct(p, n, Kind::convert);
}

}  // namespace

bool plan_quantized(Plan& plan, const Node& node) {
  return visit_op<Quantized, Quantize, Dequantize>(node, [&](const auto& op) { build(plan, node, op); });
}

void keep_weights_quantized(Plan& plan) {
  if (plan.nodes.size() != 1 || plan.nodes[0].kind != Kind::fully_connected) return;
  const xnn::Node& node = plan.nodes[0];
  if (const std::optional<Constant>& filter = plan.tensors[node.inputs[1]].data; !filter || !quantized_source(*filter))
    return;
  try {
    const std::vector<float> scales = use_integers(plan, node, true, false);
    if (node.inputs.size() < 3) return;
    // In this one form, XNNPACK multiplies the bias by the filter's scale too.
    const std::vector<double> bias = scaled_bias(plan, node, scales, 1);
    plan.tensors[node.inputs[2]].data = Constant(Tensor(DType::f32, {std::ssize(bias)}).assign(bias));
  } catch (const Error&) {
    return;  // The weight stays as floats, which the report tells.
  }
}

}  // namespace ptec::xnnpack

// Rules for QDQ graphs. They fold constant scales into types, and keep data quantized while it is only moved.
#include <algorithm>

#include "ops/quantize.h"
#include "ops/scaling.h"
#include "ops/shape.h"
#include "passes/rules.h"

namespace ptec::inline passes {
namespace {

// The encoding that a node's operands give, if they are constant. Refuses one that makes no sense.
std::optional<Encoding> constant_encoding(const Node& node, const Blocks& blocks) {
  const std::optional<Constant> scales = as_constant(node.input(1)), zero_points = as_constant(node.input(2));
  if (!scales || !zero_points) return std::nullopt;
  Encoding encoding{.min = blocks.min, .max = blocks.max, .scales = scales->load().values<float>()};
  const auto bad = [](const Error& error) { return Error(error).help("calibrate and quantize the model again"); };
  for (const float scale : encoding.scales)
    if (!(scale > 0) || std::isinf(scale))
      throw bad(Error("it has a scale of {}, and scales must be positive and finite", scale));
  for (const double zero : zero_points->load().values<double>()) {
    if (!(zero >= blocks.min && zero <= blocks.max))
      throw bad(Error("it has a zero point of {}, outside {} to {}", zero, blocks.min, blocks.max));
    if (zero != std::floor(zero)) return std::nullopt;
    encoding.zero_points.push_back(static_cast<int32_t>(zero));
  }
  if (encoding.scales.size() == 1) return encoding;
  if (!node.input().type().is_static() || encoding.scales.empty()) return std::nullopt;
  for (size_t axis = 0; axis < blocks.size.size(); ++axis)
    encoding.block.push_back(blocks.size[axis] ? blocks.size[axis] : node.input().size(axis).value());
  return encoding;
}

// Backends saturate at the ends of the dtype, so activations always use all of it.
Type activation(DType dtype, Encoding encoding) {
  encoding.min = static_cast<int64_t>(lowest(dtype));
  encoding.max = static_cast<int64_t>(highest(dtype));
  return encoded(dtype, std::move(encoding));
}

Value fold_quantize(const Node& node, const QuantizeBy& op) {
  const std::optional<Encoding> e = constant_encoding(node, op.blocks);
  Value x = node.input();
  if (!e || !e->block.empty() || x.constant() || x.dtype() != DType::f32 || byte_size(op.to) > 2) return {};
  const auto real = [&](int64_t level) { return static_cast<double>(level - e->zero_points[0]) * e->scales[0]; };
  x = clamp(x, e->min > lowest(op.to) ? real(e->min) : -INFINITY, e->max < highest(op.to) ? real(e->max) : INFINITY);
  return add_op(Encode{{op.to}}, {add_op(Quantize{activation(op.to, *e)}, {x})});
}

Value unwrapped(Value x) {
  while (x.from<Cast>() || x.from<Reshape>()) x = x.producer().input();
  return x;
}

// dequantize(quantize(x, choose(x)), choose(x))
Value fold_dynamic(const Node& node, const DequantizeBy& op) {
  const Node &quantize_node = node.input().producer(), &choice = unwrapped(node.input(1)).producer();
  const auto* quantize = quantize_node.as<QuantizeBy>();
  const auto* choose = choice.as<ChooseScale>();
  if (!quantize || !choose || quantize->blocks != op.blocks || choose->blocks != op.blocks ||
      choose->mapping != ChooseScale::asymmetric)
    return {};
  const Value x = quantize_node.input();
  for (const Node* user : {&node, &quantize_node})
    if (unwrapped(user->input(1)) != choice.output(0) || unwrapped(user->input(2)) != choice.output(1)) return {};
  const int64_t rows = std::ranges::count(op.blocks.size, 1);
  const bool trailing =
      std::all_of(op.blocks.size.begin() + rows, op.blocks.size.end(), [](int64_t size) { return size == 0; });
  const int64_t levels = op.blocks.max - op.blocks.min + 1;
  if (choice.input() != x || x.dtype() != DType::f32 || !trailing || rows == x.rank() || levels < 255 || levels > 256)
    return {};
  return cast(add_op(RoundDynamic{x.rank() - rows}, {x}), op.to);
}

// PyTorch carries 16-bit activations as i32, from 0 to 65535.
Value fold_16_bits(const Node& node, const DequantizeBy& op) {
  const Node& quantize_node = node.input().producer();
  const auto* quantize = quantize_node.as<QuantizeBy>();
  if (!quantize || quantize->to != DType::i32 || quantize_node.input().dtype() != DType::f32 ||
      quantize_node.input().constant())
    return {};
  std::optional<Encoding> e = constant_encoding(quantize_node, quantize->blocks);
  if (!e || !e->block.empty() || e->max - e->min > UINT16_MAX || e != constant_encoding(node, op.blocks)) return {};
  const Value x =
      clamp(quantize_node.input(), -INFINITY,
            e->max - e->min < UINT16_MAX ? static_cast<double>(e->max - e->zero_points[0]) * e->scales[0] : INFINITY);
  e->zero_points[0] += static_cast<int32_t>(INT16_MIN - e->min);
  return add_op(Dequantize{op.to}, {add_op(Quantize{activation(DType::i16, *e)}, {x})});
}

Value fold_dequantize(const Node& node, const DequantizeBy& op) {
  const std::optional<Encoding> e = constant_encoding(node, op.blocks);
  const Value x = node.input();
  if (!e) return fold_dynamic(node, op);
  if (x.constant()) return node.graph().add(dequantized(*x.constant(), *e, op.to));
  if (!e->block.empty()) return {};
  return cast(add_op(Dequantize{}, {add_op(Encode{activation(x.dtype(), *e)}, {x})}), op.to);
}

Value merge_encodes(const Node& node, const Encode& op) {
  const Value x = node.input();
  if (x.type() == node.output().type()) return x;
  return x.from<Encode>() ? add_op(op, {x.producer().input()}) : Value();
}

// Unsigned activations become signed ones, which is what weights are.
Value make_activations_signed(const Node& node, const Dequantize& op) {
  const Value x = node.input();
  if (x.dtype() != DType::u8 || !x.from<Quantize>()) return {};
  Encoding shifted = *x.type().encoding;
  shifted.zero_points[0] -= 128;
  return add_op(op, {add_op(Quantize{activation(DType::i8, shifted)}, {x.producer().input()})});
}

bool only_moves(const Node& node) { return node.as<Reshape>() || node.as<Permute>() || node.as<Slice>(); }

Value quantize_early(const Node& node, const Quantize& op) {
  const Value x = node.input();
  if (x.from<Dequantize>() && x.producer().input().type() == node.output().type()) return x.producer().input();
  // A clamp goes along, so that the layer before it can take both.
  if (const Value moved = x.from<Clamp>() && used_once(x) ? x.producer().input() : Value();
      moved && moved.from<Permute>() && used_once(moved))
    return remake(moved.producer(), {add_op(op, {remake(x.producer(), {moved.producer().input()})})});
  if (!only_moves(x.producer()) || x.from<Slice>() || !used_once(x)) return {};
  return remake(x.producer(), {add_op(op, {x.producer().input()})});
}

Values dequantize_late(Node& node) {
  if (!only_moves(node)) return {};
  const Value x = node.input(), y = node.output();
  if (x.from<Dequantize>()) return {remake(x.producer(), {remake(node, {x.producer().input()})})};
  // The same for dynamic quantization, if each scale still covers the same elements.
  const auto* dynamic = x.from<RoundDynamic>();
  if (!dynamic || node.as<Slice>() || y.rank() == 0) return {};
  const int64_t rows = x.rank() - dynamic->axes;
  const bool same_rows =
      node.as<Permute>()
          ? std::ranges::equal(std::span(node.as<Permute>()->order).first(rows), range(0, rows))
          : y.rank() > rows && std::equal(x.shape().begin(), x.shape().begin() + rows, y.shape().begin());
  return same_rows ? Values{add_op(RoundDynamic{y.rank() - rows}, {remake(node, {x.producer().input()})})} : Values{};
}

}  // namespace

std::vector<Rule> quantization_rules() {
  return {rule(fold_quantize),           rule(fold_16_bits),   rule(fold_dequantize), rule(merge_encodes),
          rule(make_activations_signed), rule(quantize_early), dequantize_late};
}

}  // namespace ptec::inline passes

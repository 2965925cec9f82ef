#include "ops/quantize.h"

#include <algorithm>

#include "ir/define_op.h"
#include "ir/interpret.h"
#include "ops/create.h"
#include "ops/scaling.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// Half to even, without a call into the maths library. Good below 2^22.
float nearest(float x) { return x + 0x1.8p23F - 0x1.8p23F; }
float saturated(float x, float min, float max) { return nearest(std::min(max, std::max(min, x))); }

Type float_view(const Type& type) { return type.encoding ? type.with(DType::f32) : type; }

// The encoding after `op` has moved the elements, if it can be told.
std::optional<Encoding> moved_encoding(const Op& op, const Type& type) {
  Encoding moved = *type.encoding;
  if (moved.block.empty()) return moved;
  const Ints counts = block_counts(type);
  if (const auto* permute = op.as<Permute>()) {
    moved.block = picked(moved.block, permute->order);
    const Ints order =
        Tensor::of(DType::i64, counts, range(0, product(counts))).permuted(permute->order).values<int64_t>();
    moved.scales = picked(moved.scales, order);
    moved.zero_points = picked(moved.zero_points, order);
    return moved;
  }
  const Shape& shape = op.as<Reshape>()->shape;
  // Axes of size 1 may come and go, however many the scales run along.
  Ints blocks;
  Shape before, after = shape;
  for (int64_t k = 0; k < type.rank(); ++k)
    if (type.size(k) != 1) {
      before.push_back(type.size(k));
      blocks.push_back(moved.block[k]);
    }
  std::erase(after, Size(1));
  if (before == after) {
    moved.block.clear();
    for (auto next = blocks.begin(); const Size& size : shape) moved.block.push_back(size == 1 ? 1 : *next++);
    return moved;
  }
  // Any other reshape may rearrange every axis but the one that the scales run along.
  const int64_t axis = std::ranges::find(counts, product(counts)) - counts.begin();
  if (axis == type.rank()) return std::nullopt;
  for (size_t k = 0; k < shape.size(); ++k)
    if (shape[k] == type.size(axis) && product(shape, 0, k) == product(type.shape, 0, axis)) {
      moved.block = fixed(shape);
      moved.block[k] = type.encoding->block[axis];
      return moved;
    }
  return std::nullopt;
}

}  // namespace

const OpInfo Quantize::info = define_op<Quantize>("quantize", elementwise);
Type Quantize::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(in[0].dtype == DType::f32 && to.encoding && to.encoding->block.empty() && byte_size(to.dtype) <= 2,
          "it cannot turn {} into {}", in[0], to);
  return to.with(in[0].shape);
}
Tensor Quantize::run(const Frame& f) const {
  const Encoding& e = *to.encoding;
  const auto zero = static_cast<float>(e.zero_points[0]), min = e.min - zero, max = e.max - zero,
             inverse = 1 / e.scales[0];
  std::vector<float> values = f.in[0].values<float>();
  for (float& x : values) x = saturated(x * inverse, min, max) + zero;
  return f.allocate().assign(values);
}
Value Quantize::decompose(const Values& in) const {
  const Encoding& e = *to.encoding;
  const Value levels = unary(Unary::round, in[0] * (1 / e.scales[0])) + e.zero_points[0];
  return add_op(Encode{to}, {cast(clamp(levels, static_cast<double>(e.min), static_cast<double>(e.max)), to.dtype)});
}

const OpInfo Dequantize::info = define_op<Dequantize>("dequantize", elementwise | kept_whole);
Type Dequantize::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(in[0].encoding && is_float(to), "it cannot turn {} into {}", in[0], to);
  return in[0].with(to);
}
Tensor Dequantize::run(const Frame& f) const {
  const Encoding& e = *f.in_types[0].encoding;
  const Tensor& x = f.in[0];
  std::vector<float> values = x.values<float>();
  const auto restore = [&](float* first, int64_t count, int64_t block) {
    const auto zero = static_cast<float>(e.zero_points[block]), scale = e.scales[block];
    std::transform(first, first + count, first, [=](float level) { return (level - zero) * scale; });
  };
  if (e.block.empty() || values.empty()) {
    restore(values.data(), std::ssize(values), 0);
    return f.allocate().assign(values);
  }
  // Each step is the run of the last axis that one block covers.
  Ints runs = x.sizes(), index(x.rank());
  const Ints strides = contiguous_strides(block_counts(f.in_types[0]));
  runs.back() /= e.block.back();
  for (float* run = values.data(); run != values.data() + values.size();
       run += e.block.back(), next_index(index, runs)) {
    int64_t block = index.back();
    for (int64_t axis = 0; axis + 1 < x.rank(); ++axis) block += index[axis] / e.block[axis] * strides[axis];
    restore(run, e.block.back(), block);
  }
  return f.allocate().assign(values);
}
Value Dequantize::decompose(const Values& in) const {
  const Encoding& e = *in[0].type().encoding;
  if (!e.block.empty()) return {};
  return cast((cast(add_op(Encode{{in[0].dtype()}}, in), DType::f32) - e.zero_points[0]) * e.scales[0], to);
}

const OpInfo Encode::info = define_op<Encode>("encode", moves_data);
Type Encode::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(is_integer(in[0].dtype) && in[0].dtype == to.dtype, "{} cannot be read as {}", in[0], to);
  return to.with(in[0].shape);
}

const OpInfo RoundDynamic::info = define_op<RoundDynamic>("round_dynamic", kept_whole);
Type RoundDynamic::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(in[0].dtype == DType::f32 && axes >= 1 && axes <= in[0].rank(), "it cannot round the last {} axes of {}",
          axes, in[0]);
  return in[0];
}
Tensor RoundDynamic::run(const Frame& f) const {
  std::vector<float> values = f.in[0].values<float>();
  const int64_t count = product(std::span(f.in[0].sizes()).last(axes));
  for (float* row = values.data(); row != values.data() + values.size(); row += count) {
    float low = 0, high = 0;
    for (int64_t k = 0; k < count; ++k) low = std::min(low, row[k]), high = std::max(high, row[k]);
    const float scale = std::max((high - low) / 255, 0x1p-126F), inverse = 1 / scale, first = nearest(low * inverse);
    for (int64_t k = 0; k < count; ++k) row[k] = saturated(row[k] * inverse, first, first + 255) * scale;
  }
  return f.allocate().assign(values);
}
Value RoundDynamic::decompose(const Values& in) const {
  Blocks blocks{Ints(in[0].rank(), 1), -128, 127};
  std::fill(blocks.size.end() - axes, blocks.size.end(), 0);
  const Values chosen = ChooseScale{blocks, ChooseScale::asymmetric, 0x1p-126}.decompose(in);
  const Value levels = QuantizeBy{blocks, DType::f32}.decompose({in[0], chosen[0], chosen[1]});
  return DequantizeBy{blocks, DType::f32}.decompose({levels, chosen[0], chosen[1]});
}

const OpInfo Quantized::info = define_op<Quantized>("quantized");
void Quantized::fields(Fields& f) {
  std::string name;
  const std::string current(inner.info().name);
  f("op", name = current);
  if (name != current) {
    require(op_registry().contains(name) && name != info.name, "there is no op {}", name);
    inner = Op(*op_registry()[name], nullptr);
  }
  inner.fields(f);
  f("low", limits.min);
  f("high", limits.max);
  f("result", to);
  f("dynamic", dynamic);
}
Type Quantized::infer(const Types& in) const {
  Types floats = in;
  std::ranges::transform(in, floats.begin(), float_view);
  const Types results = inner.infer(floats);
  require(results.size() == 1, "its op must have one result");
  return to.with(results[0].shape);
}
Tensor Quantized::run(const Frame& f) const { return run_decomposed(*this, f)[0]; }
Value Quantized::decompose(const Values& in) const {
  Values floats = in;
  for (Value& x : floats)
    if (x.type().encoding) x = add_op(Dequantize{}, {x});
  if (dynamic) floats[0] = add_op(RoundDynamic{dynamic}, {floats[0]});
  const Value y = clamp(add_op(inner, floats), limits.min, limits.max);
  return to.encoding ? add_op(Quantize{to}, {y}) : y;
}

Type encoded(DType dtype, Encoding encoding) {
  return {dtype, {}, std::make_shared<const Encoding>(std::move(encoding))};
}

Constant dequantized(const Constant& integers, Encoding encoding, DType to) {
  return Constant::derive(Dequantize{to},
                          {Constant::derive(Encode{encoded(integers.type().dtype, std::move(encoding))}, {integers})});
}

const Constant* quantized_source(const Constant& weight) { return weight.operand_of(Dequantize::info); }

Constant derive_weight(const Op& op, const Constant& weight) {
  const Constant* source = op.as<Permute>() || op.as<Reshape>() ? quantized_source(weight) : nullptr;
  const std::optional<Encoding> encoding = source ? moved_encoding(op, source->type()) : std::nullopt;
  if (!encoding) return Constant::derive(op, {weight});
  return dequantized(Constant::derive(op, {Constant::derive(Encode{{source->type().dtype}}, {*source})}), *encoding,
                     weight.type().dtype);
}

Ints block_counts(const Type& type) {
  Ints counts(type.rank(), 1);
  for (size_t axis = 0; axis < type.encoding->block.size(); ++axis)
    counts[axis] = type.size(axis).value() / type.encoding->block[axis];
  return counts;
}

}  // namespace ptec

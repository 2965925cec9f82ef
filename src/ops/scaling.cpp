#include "ops/scaling.h"

#include "ir/define_op.h"
#include "ir/interpret.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// `x` with each axis of several longer blocks split in two, so that its scales broadcast.
struct Split {
  Split(const Blocks& blocks, const Type& x) {
    const Shape counts = blocks.counts(x);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (blocks.size[axis] != 0) data.push_back(counts[axis]), scales.push_back(counts[axis]);
      if (blocks.size[axis] == 1) continue;
      within.push_back(std::ssize(data));
      data.push_back(blocks.size[axis] == 0 ? x.size(axis) : blocks.size[axis]);
      scales.emplace_back(1);
    }
  }
  Shape data, scales;
  Ints within;
};

void expect_scales(const Types& in, const Blocks& blocks) {
  expect_inputs(in, 3, 3);
  const Type wanted{DType::f32, blocks.counts(in[0])};
  require(compatible(in[1], wanted) && compatible(in[2], wanted), "{} needs scales and zero points of {}", in[0],
          wanted);
}

}  // namespace

void Blocks::fields(Fields& f) {
  f("block", size);
  f("min", min);
  f("max", max);
}

Shape Blocks::counts(const Type& x) const {
  require(std::ssize(size) == x.rank() && min < max, "blocks of [{}] from {} to {} do not fit {}", join(size), min, max,
          x);
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    require(size[axis] == 0 || (size[axis] > 0 && x.size(axis) % size[axis] == 0), "blocks of [{}] do not divide {}",
            join(size), x);
    shape.push_back(size[axis] == 0 ? 1 : x.size(axis) / size[axis]);
  }
  return shape;
}

const OpInfo QuantizeBy::info = define_op<QuantizeBy>("quantize_by");
void QuantizeBy::fields(Fields& f) {
  blocks.fields(f);
  f("to", to);
}
Type QuantizeBy::infer(const Types& in) const {
  expect_scales(in, blocks);
  return in[0].with(to);
}
Tensor QuantizeBy::run(const Frame& f) const { return run_decomposed(*this, f)[0]; }
Value QuantizeBy::decompose(const Values& in) const {
  const Split split(blocks, in[0].type());
  const Value steps = reshape(cast(in[0], DType::f32), split.data) * (1 / reshape(in[1], split.scales));
  const Value levels = unary(Unary::round, steps) + reshape(in[2], split.scales);
  return reshape(cast(clamp(levels, static_cast<double>(blocks.min), static_cast<double>(blocks.max)), to),
                 in[0].shape());
}

const OpInfo DequantizeBy::info = define_op<DequantizeBy>("dequantize_by");
void DequantizeBy::fields(Fields& f) {
  blocks.fields(f);
  f("to", to);
}
Type DequantizeBy::infer(const Types& in) const {
  expect_scales(in, blocks);
  return in[0].with(to);
}
Tensor DequantizeBy::run(const Frame& f) const { return run_decomposed(*this, f)[0]; }
Value DequantizeBy::decompose(const Values& in) const {
  const Split split(blocks, in[0].type());
  const Value steps = reshape(cast(in[0], DType::f32), split.data) - reshape(in[2], split.scales);
  return reshape(cast(steps * reshape(in[1], split.scales), to), in[0].shape());
}

std::string_view to_string(ChooseScale::Mapping mapping) {
  constexpr std::string_view names[] = {"asymmetric", "symmetric", "unclipped"};
  return names[mapping];
}

const OpInfo ChooseScale::info = define_op<ChooseScale>("choose_scale");
void ChooseScale::fields(Fields& f) {
  blocks.fields(f);
  f.choice("mapping", mapping, unclipped);
  f("least_scale", least_scale);
}
Types ChooseScale::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  return Types(2, {DType::f32, blocks.counts(in[0])});
}
Tensors ChooseScale::run(const Frame& f) const { return run_decomposed(*this, f); }
Values ChooseScale::decompose(const Values& in) const {
  const Split split(blocks, in[0].type());
  const Value x = reshape(cast(in[0], DType::f32), split.data);
  const auto extreme = [&](Reduce::Fn fn) { return reshape(reduce(fn, x, split.within), blocks.counts(in[0].type())); };
  const Value low = minimum(extreme(Reduce::min), 0), high = relu(extreme(Reduce::max));
  const auto min = static_cast<double>(blocks.min), max = static_cast<double>(blocks.max);
  const Value scale = maximum(mapping == asymmetric  ? (high - low) / (max - min)
                              : mapping == symmetric ? maximum(-low, high) / ((max - min) / 2)
                                                     : maximum(low / min, high / max),
                              least_scale);
  if (mapping == asymmetric) return {scale, clamp(min - unary(Unary::round, low / scale), min, max)};
  return {scale, full(x.graph(), scale.type(), std::trunc((max + min + 1) / 2))};
}

}  // namespace ptec

#include "quant/weights.h"

#include <algorithm>

#include "ir/define_op.h"

namespace ptec::inline quant {
namespace {

template <class Integer>
void store_as(const float* weights, int64_t group, std::span<const float> scales, Levels levels,
              Integer* __restrict integers) {
  for (const float scale : scales) {
    const float inverse = 1 / scale;
    for (int64_t k = 0; k < group; ++k)
      integers[k] = static_cast<Integer>(static_cast<int32_t>(levels.nearest(weights[k] * inverse)));
    weights += group;
    integers += group;
  }
}

// The levels of successive groups, each with its scale, go to `integers` from element `first` on.
void store(const float* weights, int64_t group, std::span<const float> scales, Levels levels, const Tensor& integers,
           int64_t first) {
  if (integers.dtype() == DType::i16)
    store_as(weights, group, scales, levels, integers.data<int16_t>() + first);
  else
    store_as(weights, group, scales, levels, integers.data<int8_t>() + first);
}

int64_t top_level(int bits) {
  if (bits == 4) return 7;
  if (bits == 8) return 127;
  return 32639;  // Hexagon splits a 16-bit weight into two signed bytes, which leaves out the top 128 levels.
}

DType dtype_for(int64_t top) { return top > INT8_MAX ? DType::i16 : DType::i8; }

// (weights, scales) to the nearest levels, where each scale is for an equal run of weights. It is only ever a step in
// a constant's recipe.
struct NearestLevels {
  static const OpInfo info;
  int64_t min = 0, max = 0;
  void fields(Fields& f) {
    f("min", min);
    f("max", max);
  }
  Type infer(const Types& in) const {
    expect_inputs(in, 2, 2, 2);
    require(in[0].dtype == DType::f32 && in[0].rank() == in[1].rank() && in[0].is_static() && in[1].is_static() &&
                in[1].count() != 0 && in[0].count().value() % in[1].count().value() == 0,
            "{} cannot be the scales of {}", in[1], in[0]);
    return in[0].with(dtype_for(max));
  }
  Tensor run(const Frame& f) const {
    const Tensor integers = f.allocate();
    const int64_t scales = f.in[1].count();
    store(f.in[0].data<float>(), f.in[0].count() / scales, {f.in[1].data<float>(), static_cast<size_t>(scales)},
          {static_cast<float>(min), static_cast<float>(max)}, integers, 0);
    return integers;
  }
  bool keeps_rows(const Types& in) const { return in[0].size(0) == in[1].size(0); }
};
const OpInfo NearestLevels::info = define_op<NearestLevels>("nearest_levels");

}  // namespace

RowQuantizer::RowQuantizer(const Constant& weight, const Options& options)
    : weight_(weight), rounding_(options.rounding) {
  const Ints sizes = fixed(weight.type().shape);
  const Precision& precision = options.precision;
  const int64_t top = top_level(precision.weight_bits), columns = product(sizes) / sizes[0];
  group_ = precision.group ? precision.group : columns;
  const int64_t groups = product(sizes) / group_;
  encoding_.min = precision.weight_bits == 4 ? -8 : -top;
  encoding_.max = top;
  encoding_.scales.resize(groups);
  encoding_.zero_points.resize(groups);
  encoding_.block = sizes;
  encoding_.block[0] = 1;
  if (precision.group) {
    encoding_.block.back() = group_;
    group_scales_ = options.group_scales;
  }
  importance_ = rounding_ ? rounding_->importance() : std::vector<float>(columns, 1);
  if (options.rescaled || rounding_) integers_.emplace(dtype_for(top), sizes);
}

void RowQuantizer::choose_scales(std::span<const float> row, float reach, std::span<float> scales) const {
  for (int64_t k = 0; k < std::ssize(scales); ++k)
    scales[k] = choose_scale(row.subspan(k * group_, group_), &importance_[k * group_], reach, levels(),
                             group_scales_ == GroupScales::bf16);
  if (group_scales_ != GroupScales::sixteenths) return;
  const float unit = std::ranges::max(scales) / 16;
  for (float& scale : scales) scale = unit * std::clamp(std::ceil(scale / unit - 0.25F), 1.0F, 16.0F);
}

void RowQuantizer::quantize(int64_t first, std::span<const float> rows, std::span<const float> reaches,
                            float* restored) {
  const int64_t count = std::ssize(reaches), columns = std::ssize(rows) / count, groups = columns / group_;
  const std::span scales = std::span(encoding_.scales).subspan(first * groups, count * groups);
  for (int64_t k = 0; k < count; ++k)
    choose_scales(rows.subspan(k * columns, columns), reaches[k], scales.subspan(k * groups, groups));
  const Levels own = levels();
  std::vector<float> adjusted;
  if (rounding_) {
    adjusted.assign(rows.begin(), rows.end());
    rounding_->adjust(adjusted, scales, group_, own);
    rows = adjusted;
  }
  for (int64_t start = 0; start < std::ssize(rows) && restored; start += group_) {
    const float scale = scales[start / group_], inverse = 1 / scale;
    for (int64_t k = start; k < start + group_; ++k) restored[k] = own.nearest(rows[k] * inverse) * scale;
  }
  if (integers_) store(rows.data(), group_, scales, own, *integers_, first * columns);
}

Constant RowQuantizer::finish() {
  if (integers_) return dequantized(Constant(*integers_), std::move(encoding_));
  const NearestLevels nearest{encoding_.min, encoding_.max};
  const Type type = encoded(dtype_for(nearest.max), std::move(encoding_));
  // The recipe reads the type's own scales.
  const Tensor scales(DType::f32, block_counts(type.with(weight_.type().shape)),
                      Bytes(type.encoding, std::as_bytes(std::span(type.encoding->scales))));
  const Constant integers = Constant::derive(nearest, {weight_, Constant(scales)});
  return Constant::derive(Dequantize{}, {Constant::derive(Encode{type}, {integers})});
}

}  // namespace ptec::inline quant

// Constants in the types and layouts that QNN wants. Large ones are worked out only as they are sent.
#include <algorithm>
#include <utility>

#include "backends/qnn/builders.h"
#include "backends/quantized.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "quant/activations.h"
#include "quant/scales.h"

namespace ptec::qnn {
namespace {

// Larger constants are not worth loading twice, so they are checked as they are sent, too late to fall back.
constexpr uint64_t most_examined = 1 << 20;

Tensor holding(Tensor tensor, const Constant& data) {
  tensor.kind = Tensor::constant;
  tensor.load = [data] { return data.load().bytes(); };
  return tensor;
}

// Transposes a few rows at a time, while they are in the cache. The permute that made the filter channels-last is
// part of the same step.
Constant outputs_last(const Constant& filter) {
  const Permute* earlier = filter.last_op() ? filter.last_op()->as<Permute>() : nullptr;
  const bool merges = earlier && earlier->order[0] == 0;
  const Constant source = merges ? *filter.operand_of(Permute::info) : filter;
  const auto rotated = [](Ints list) { return std::rotate(list.begin(), list.begin() + 1, list.end()), list; };
  const Ints order = rotated(merges ? earlier->order : range(0, filter.type().rank())),
             sizes = rotated(fixed(filter.type().shape));
  const Ints strides = rotated(picked(contiguous_strides(sizes), inverse(order)));
  return {filter.type().with(shape_of(sizes)), mix_hash(filter.hash(), 1), [=] {
            ptec::Tensor result(source.type().dtype, sizes);
            const int width = byte_size(result.dtype());
            source.each_rows(64 / width, true, [&](int64_t first, const ptec::Tensor& rows) {
              copy_strided(rows.data(), rotated(rows.strides()), result.data() + first * width, strides,
                           rotated(rows.sizes()), width);
            });
            return result;
          }};
}

Constant bare(const Constant& integers) { return Constant::derive(Encode{{integers.type().dtype}}, {integers}); }

// Adds half the range, which is all that tells signed levels from unsigned ones.
Tensor unsigned_levels(const Constant& integers) {
  const DType dtype = integers.type().dtype;
  const Constant sign(ptec::Tensor(dtype, {}).assign(std::vector{lowest(dtype)}));
  return holding(declare(integers.type()), Constant::derive(Binary{Binary::bitwise_xor}, {bare(integers), sign}));
}

void require_half_range(const ptec::Tensor& data) {
  if (data.dtype() != DType::f32) return;
  const std::span values(data.data<float>(), data.count());
  if (largest_magnitude(values) <= largest_half) return;
  for (const float x : values)
    if (std::abs(x) > largest_half && std::isfinite(x))
      throw Error("its constant {} is beyond fp16, in which the NPU works", x)
          .help("keep the layer off the NPU with --keep-cpu");
}

Tensor as_half(const Constant& constant, bool examine_now) {
  Tensor tensor = declare(constant.type());
  if (examine_now) require_half_range(constant.load());
  tensor.kind = Tensor::constant;
  tensor.load = [constant] {
    const ptec::Tensor data = constant.load();
    require_half_range(data);
    return data.bytes();
  };
  return tensor;
}

// The scales of a row's blocks as the row's, times 1 to 16.
void split_block_scales(Quantization& q, int64_t rows) {
  const std::vector<float> blocks = std::exchange(q.scales, {});
  const size_t count = blocks.size() / rows;
  for (int64_t row = 0; row < rows; ++row) {
    const std::span scales = std::span(blocks).subspan(row * count, count);
    const float unit = q.scales.emplace_back(std::ranges::max(scales) / 16);
    for (const float scale : scales) {
      require(std::abs(scale / unit - q.multipliers.emplace_back(std::lround(scale / unit))) < 1e-3,
              "QNN's block scales are sixteenths of a row's largest, and these are not");
    }
  }
  q.offsets.resize(rows);
}

}  // namespace

Tensor constant_operand(const Constant& constant, const Tensor& peer) {
  const Type& type = constant.type();
  if (type.encoding) return unsigned_levels(constant);
  if (type.dtype == DType::i64) {
    for (const int64_t x : constant.load().values<int64_t>())
      require(x == static_cast<int32_t>(x), "its constant {} is beyond int32, in which the NPU works", x);
    return holding(declare(type), Constant::derive(Cast{DType::i32}, {constant}));
  }
  if (!is_float(type.dtype)) return holding(declare(type), constant);
  if (!is_quantized(peer)) return as_half(constant, type.largest_bytes() <= most_examined);
  const int bits = 8 * byte_size(peer.type);
  const Constant* source = quantized_source(constant);
  if (source && source->type().encoding->block.empty() && 8 * byte_size(source->type().dtype) == bits)
    return unsigned_levels(*source);
  Range range;
  for (const float x : constant.load().values<float>()) {
    require(std::isfinite(x), "its constant {} cannot be quantized", x);
    range = range | Range{x, x};
  }
  return unsigned_levels(Constant::derive(Quantize{activation_encoding(range, {bits})}, {constant}));
}

Tensor weights(const Constant& weight, const Tensor& input, bool is_filter) {
  const auto moved = [&](const Constant& data) { return is_filter ? outputs_last(data) : data; };
  Tensor floats = as_half(moved(weight), false);
  if (!is_quantized(input)) return floats;
  const Constant* source = quantized_source(weight);
  // The filter of an average, in a graph that PyTorch quantized.
  if (const double share = source ? 0 : weight.uniform().value_or(0); share > 0) {
    const Constant ones = Constant::derive(
        Quantize{encoded(DType::i8, {-127, 127, {}, {static_cast<float>(share / 127)}, {0}})}, {weight});
    return weights(Constant::derive(Dequantize{}, {ones}), input, is_filter);
  }
  require(source && byte_size(source->type().dtype) <= 2, "its activations are quantized, and its weights are not");
  const Type& type = source->type();
  const Encoding& e = *type.encoding;
  const bool symmetric =
      type.dtype != DType::u8 && std::ranges::all_of(e.zero_points, [](int32_t zero) { return zero == 0; });
  if (!symmetric) {
    require(e.block.empty(), "QNN's weights with several scales have no zero points");
    return unsigned_levels(Constant::derive(Encode{type}, {moved(bare(*source))}));
  }
  Tensor tensor{.type = type.dtype == DType::i16 ? Datatype::q16 : Datatype::q8,
                .sizes = floats.sizes,
                .quantization = {e.scales, e.zero_points, -1, is_4_bit(type) ? 4 : 0}};
  if (!e.block.empty()) {
    const Ints counts = block_counts(type);
    require(e.block[0] == 1 && counts[0] * counts.back() >= product(counts),
            "QNN's scales are for each output channel");
    tensor.quantization.axis = is_filter ? static_cast<int>(type.rank()) - 1 : 0;
    if (product(counts) != counts[0]) {
      require(is_4_bit(type), "QNN's blocks are of 4-bit weights");
      split_block_scales(tensor.quantization, counts[0]);
    }
  }
  return holding(tensor, moved(bare(*source)));
}

Tensor bias(const Constant& values, const Tensor& input, const Tensor& weights) {
  if (!is_quantized(input)) return as_half(values, true);
  std::vector<double> levels = values.load().values<double>();
  Quantization q{weights.quantization.scales, {}, weights.quantization.axis < 0 ? -1 : 0};
  for (float& scale : q.scales) scale *= input.quantization.scales[0];
  const auto scale_of = [&](size_t k) -> float& { return q.scales[q.axis < 0 ? 0 : k]; };
  // With 16 bits on both sides, such steps can be too fine for 32 bits to count.
  for (size_t k = 0; k < levels.size(); ++k)
    scale_of(k) = std::max(scale_of(k), static_cast<float>(std::abs(levels[k]) * 0x1p-30));
  for (size_t k = 0; k < levels.size(); ++k) levels[k] = std::round(levels[k] / scale_of(k));
  q.offsets.resize(q.scales.size());
  const Ints sizes{std::ssize(levels)};
  return holding({.type = Datatype::q32, .sizes = sizes, .quantization = q},
                 Constant(ptec::Tensor(DType::i32, sizes).assign(levels)));
}

}  // namespace ptec::qnn

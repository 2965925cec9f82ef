// Each task copies the patches of some pixels into rows, unless they are rows already, and multiplies those by part of
// one group's filter.
#include <algorithm>

#include "engine/image.h"
#include "engine/packed.h"
#include "ops/quantize.h"

namespace ptec {
namespace {

// A task's rows stay in the second-level cache, as does a band of its result until the epilogue has been over it.
constexpr int64_t most_row_bytes = 300 << 10, most_rows = 204, band = 256;
// Beyond this, a sum of products of bytes could overflow.
constexpr int64_t deepest_integer_product = 1 << 16;

// Adds 128. `y` may be `x`.
void make_unsigned(const int8_t* x, int64_t count, int8_t* y) {
  for (int64_t k = 0; k < count; ++k) y[k] = static_cast<int8_t>(x[k] ^ -128);
}

struct Products {
  // The input as the kernels take it: itself, or its levels as i16 or u8. Dynamic ones come in blocks.
  struct Block {
    float scale;
    int32_t zero;  // The level that stands for 0.
  };
  struct Operand {
    const std::byte* first;
    const Block* blocks = nullptr;
    int64_t pixels_per_block = 1;
  };

  Operand operand(const Call& call) const {
    if (weights->form == Packed::floats) return {call.at<std::byte>(slot)};
    const bool narrow = weights->form == Packed::fours;
    const int64_t all = call(count), size = dynamic ? call(block) : 1, many = dynamic && size > 0 ? all / size : 0;
    auto* blocks = call.machine.shared.take<Block>(many + all * weights->operand_bytes() / 8 + 1);
    auto* shorts = reinterpret_cast<int16_t*>(blocks + many);
    auto* bytes = reinterpret_cast<int8_t*>(shorts);
    if (!dynamic)
      call.machine.runs(all, 1, [&](int64_t first, int64_t end, Bench&) {
        if (narrow) return make_unsigned(call.at<int8_t>(slot) + first, end - first, bytes + first);
        call.kernels.widen(call.at<int8_t>(slot) + first, end - first, zero_point, shorts + first);
      });
    call.machine.runs(many, size, [&](int64_t first, int64_t end, Bench&) {
      for (int64_t k = first; k < end; ++k) {
        const float* x = call.at(slot) + k * size;
        const auto [rounding, scale] = dynamic_rounding(call.kernels, x, size);
        // After minus infinity, the least level is NaN.
        blocks[k] = {scale, !narrow ? 0 : rounding.min <= 0 ? static_cast<int32_t>(-rounding.min) : 128};
        if (narrow) {
          call.kernels.quantize(x, size, rounding, static_cast<float>(blocks[k].zero - 128), bytes + k * size);
          make_unsigned(bytes + k * size, size, bytes + k * size);
        } else {
          call.kernels.quantize_wide(x, size, rounding, shorts + k * size);
        }
      }
    });
    return {reinterpret_cast<std::byte*>(shorts), many > 0 ? blocks : nullptr, size / c.channels};
  }

  void copy_patches(const Sliding::Sized& s, const std::byte* x, int64_t first, int64_t rows, const int32_t* zeros,
                    std::byte* to) const {
    const int64_t width = weights->operand_bytes(), pixel = c.channels * width, tap = pixel / c.groups,
                  line = s.along.taps * tap;
    int64_t j = first % s.along.out, i = first / s.along.out % s.down.out, image = first / s.along.out / s.down.out;
    for (int64_t row = 0; row < rows; ++row) {
      std::byte* next = to + row * weights->k * width;
      const int64_t left = s.along.source(j, 0);
      const bool one_run = c.groups == 1 && s.along.dilation == 1 && left >= 0 && left + s.along.taps <= s.along.in;
      for (int64_t t = 0; t < s.down.taps; ++t, next += line) {
        const int64_t y = s.down.source(i, t);
        const std::byte* from = x + (image * s.down.in + y) * s.along.in * pixel;
        if (y >= 0 && one_run) std::memcpy(next, from + left * pixel, line);
        for (int64_t u = 0; u < s.along.taps && !(y >= 0 && one_run); ++u)
          if (const int64_t at = y < 0 ? -1 : s.along.source(j, u); at < 0)
            std::memset(next + u * tap, zeros[row], tap);
          else
            std::memcpy(next + u * tap, from + at * pixel, tap);
      }
      if (++j == s.along.out && (j = 0, ++i == s.down.out)) i = 0, ++image;
    }
  }

  void operator()(const Call& call) const {
    const Sliding::Sized s = c.sliding(call);
    const Operand x = operand(call);
    const int64_t width = weights->operand_bytes(), k = weights->k, m = s.pixels(), n = c.outputs / c.groups,
                  threads = call.machine.threads();
    const bool direct = pointwise && k * c.groups == c.channels;
    // Few weights are best read again for each few rows, which then stay in the first-level cache.
    const int64_t tallest =
        weights->bytes < 64 << 10
            ? 48
            : std::clamp<int64_t>(most_row_bytes / (std::min<int64_t>(k, width < 4 ? k : 768) * width), 12, most_rows);
    int64_t down = blocks_of(m, tallest);
    if (down > 1 || !direct) down = blocks_of(down, threads) * threads;
    const int64_t height = blocks_of(blocks_of(m, down), 6) * 6;
    down = blocks_of(m, height);
    const int64_t parts = threads == 1 || !direct ? 1 : blocks_of(4 * threads, down * c.groups);
    const int64_t span = blocks_of(blocks_of(n, parts), weights->width) * weights->width, across = blocks_of(n, span);
    call.machine.each(
        down * across * c.groups, static_cast<double>(m * c.outputs) * static_cast<double>(k + 8),
        [&](int64_t task, Bench& bench) {
          const int64_t group = task % c.groups, first = task / c.groups / across * height,
                        rows = std::min(height, m - first), start = task / c.groups % across * span;
          const std::byte* a = x.first + group * (c.channels / c.groups) * width;
          float row_scales[most_rows + 6];
          int32_t row_zeros[most_rows + 6];
          std::fill_n(row_zeros, rows, width == 1 ? zero_point + 128 : 0);
          for (int64_t row = 0; x.blocks && row < rows; ++row) {
            const int64_t pixel = pointwise ? first + row : (first + row) / (m / s.batch) * s.down.in * s.along.in;
            const Block& own = x.blocks[pixel / x.pixels_per_block];
            row_scales[row] = own.scale;
            row_zeros[row] = own.zero;
          }
          if (!direct) {
            auto* patches = bench.operand.take<std::byte>(height * k * width);
            copy_patches(s, a, first, rows, row_zeros, patches);
            a = patches;
          }
          for (int64_t column = start, end = std::min(n, start + span); column < end; column += band) {
            const int64_t columns = std::min(band, end - column), output = group * n + column,
                          at = first * c.outputs + output;
            const kernels::ByteResult bytes = width < 4 ? after.bytes(call, at) : kernels::ByteResult{};
            kernels::Gemm g{.m = rows,
                            .n = columns,
                            .a = direct ? a + first * c.channels * width : a,
                            .a_stride = direct ? c.channels : k,
                            .c = after.in_place() ? after.place(call, at) : bench.result.take(height * band),
                            .c_stride = after.in_place() || bytes.y ? c.outputs : columns,
                            .finish = after.finish(call, at),
                            .row_scales = x.blocks ? row_scales : nullptr,
                            .row_zeros = row_zeros,
                            .bytes = bytes};
            g.finish.bias = c.bias_from(output);
            g.finish.scales = scales.empty() ? nullptr : &scales[output];
            weights->multiply(call.kernels, g, group, column, bench.weights);
            if (!bytes.y) after.complete(call, g.c, g.c_stride, rows, columns, at, c.outputs);
          }
        });
  }

  Convolution c;
  Epilogue after;
  bool pointwise;
  std::shared_ptr<const Packed> weights;
  int slot = -1;
  // For integers.
  Size count, block;
  bool dynamic = false;
  int16_t zero_point = 0;
  std::vector<float> scales;
};

}  // namespace

FastStep convolve_by_products(const Convolution& c, const Epilogue& after, Planner& planner) {
  Products p{c, after, c.sliding.is_pointwise()};
  const Value bytes = bytes_behind(c.x);
  const auto* rounding = c.x.from<RoundDynamic>();
  // A patch cannot have several scales.
  p.dynamic = rounding && (p.pointwise || rounding->axes >= 3);
  const bool integer = (bytes || p.dynamic) && row_scales(*c.filter.constant()) &&
                       product(c.filter.shape(), 1).value() <= deepest_integer_product;
  const Packed::Form form = !integer ? Packed::floats : planner.kernels.byte_gemm ? Packed::fours : Packed::pairs;
  p.weights = Packed::of(c.filter, form, c.groups, planner);
  p.slot = planner.read(integer ? c.x.producer().input() : c.x);
  if (!integer) return p;
  p.count = c.x.type().count();
  p.scales = *row_scales(*c.filter.constant());
  if (p.dynamic) {
    p.block = product(c.x.shape(), c.x.rank() - rounding->axes);
  } else {
    p.zero_point = static_cast<int16_t>(bytes.type().encoding->zero_points[0]);
    for (float& scale : p.scales) scale *= bytes.type().encoding->scales[0];
  }
  return p;
}

}  // namespace ptec

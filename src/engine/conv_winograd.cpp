// F(4x4, 3x3) does a quarter of the multiplications, with four times the weights.
#include <algorithm>

#include "engine/image.h"
#include "engine/packed.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"

namespace ptec {
namespace {

// With fewer channels the transforms cost more than they save, and with fewer tiles so does reading the weights.
constexpr int64_t least_channels = 24, least_tiles = 12;
// A task's transformed pixels and a band of their products stay in the second-level cache.
constexpr int64_t most_bytes = 320 << 10;

void convolve(const Call& call, const Convolution& c, const Epilogue& after, const Packed& weights, const float* x,
              const float* zeros) {
  const Sliding::Sized s = c.sliding(call);
  const int64_t tiles_down = blocks_of(s.down.out, 4), tiles_along = blocks_of(s.along.out, 4),
                tiles = s.batch * tiles_down * tiles_along, threads = call.machine.threads();
  int64_t down = blocks_of(tiles, std::clamp<int64_t>(most_bytes / (36 * 4 * (c.channels + Packed::band)), 18, 48));
  const int64_t height =
      blocks_of(tiles, down) <= 18 && down <= 3 ? blocks_of(tiles, down) : blocks_of(blocks_of(tiles, down), 6) * 6;
  down = blocks_of(tiles, height);
  const int64_t span = down >= 3 * threads ? c.outputs
                                           : blocks_of(blocks_of(c.outputs, threads), Packed::band) * Packed::band,
                across = blocks_of(c.outputs, span);
  // The odd line keeps the 36 rows of a tile out of each other's cache sets.
  const int64_t in_stride = height * c.channels / 32 * 32 + 48, out_stride = height * Packed::band + 16;
  call.machine.each(
      down * across, 9.0 * static_cast<double>(s.pixels() * c.channels * c.outputs), [&](int64_t task, Bench& bench) {
        const int64_t first = task / across * height, count = std::min(height, tiles - first);
        float *spread = bench.operand.take(36 * in_stride), *products = bench.result.take(36 * out_stride);
        const auto corner = [&](int64_t tile) {
          return std::tuple(tile / tiles_along / tiles_down, tile / tiles_along % tiles_down * 4,
                            tile % tiles_along * 4);
        };
        for (int64_t t = 0; t < count; ++t) {
          const auto [image, top, left] = corner(first + t);
          const float* pixels[36];
          for (int k = 0; k < 36; ++k) {
            const int64_t i = s.down.source(top, k / 6), j = s.along.source(left, k % 6);
            pixels[k] = i < 0 || j < 0 ? zeros : x + ((image * s.down.in + i) * s.along.in + j) * c.channels;
          }
          call.kernels.winograd_in(pixels, c.channels, spread + t * c.channels, in_stride);
        }
        for (int64_t column = task % across * span, end = std::min(c.outputs, column + span); column < end;
             column += Packed::band) {
          const int64_t columns = std::min(Packed::band, end - column);
          for (int k = 0; k < 36; ++k)
            call.kernels.gemm({count, columns, c.channels, spread + k * in_stride, c.channels,
                               weights.winograd_panel(k, column), weights.panel_bytes, products + k * out_stride,
                               Packed::band});
          kernels::Finish finish = after.finish(call, column);
          finish.bias = c.bias_from(column);
          for (int64_t t = 0; t < count; ++t) {
            const auto [image, top, left] = corner(first + t);
            int64_t offsets[16];
            for (int k = 0; k < 16; ++k)
              offsets[k] = top + k / 4 < s.down.out && left + k % 4 < s.along.out
                               ? ((image * s.down.out + top + k / 4) * s.along.out + left + k % 4) * c.outputs
                               : -1;
            call.kernels.winograd_out(products + t * Packed::band, out_stride, columns, offsets,
                                      after.place(call, column), finish);
            for (int k = 0; k < 16 && offsets[k] >= 0; k += 4)
              after.complete(call, after.place(call, offsets[k] + column), c.outputs,
                             std::min<int64_t>(4, s.along.out - left), columns, offsets[k] + column, c.outputs);
          }
        }
      });
}

}  // namespace

FastStep convolve_winograd(const Convolution& c, const Epilogue& after, Planner& planner) {
  const Sliding& s = c.sliding;
  if (s.taps != Ints{3, 3} || product(s.window.stride) != 1 || product(s.window.dilation) != 1 || c.groups != 1 ||
      std::min(c.channels, c.outputs) < least_channels || !after.in_place() || quantized_source(c.filter) ||
      c.filter.constant()->operand_of(Cast::info) ||
      (s.out[0] * ceil_div(s.out[1], 4) * ceil_div(s.out[2], 4)).upper() < least_tiles)
    return {};
  return [c, after, weights = Packed::of(c.filter, Packed::winograd, 1, planner), slot = planner.read(c.x),
          zeros = std::vector<float>(c.channels)](const Call& call) {
    convolve(call, c, after, *weights, call.at(slot), zeros.data());
  };
}

}  // namespace ptec

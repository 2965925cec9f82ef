// F(4x4, 3x3) does a quarter of the multiplications, with four times the weights.
#include <algorithm>

#include "engine/convolution.h"
#include "engine/packed_weights.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"

namespace ptec::inline engine {
namespace {

using kernels::winograd_patch;
using kernels::winograd_points;
using kernels::winograd_tile;

// The first result of a tile.
struct TileCorner {
  int64_t image, top, left;
};

void run_winograd(const Call& call, const Convolution& c, const Epilogue& epilogue, const kernels::Weights& weights,
                  const float* x, const float* zeros) {
  const SlidingWindow::Sized s = c.sliding(call);
  const int64_t tile_rows = divide_round_up(s.vertical.out, winograd_tile),
                tile_columns = divide_round_up(s.horizontal.out, winograd_tile),
                tiles = s.batch * tile_rows * tile_columns;
  const kernels::Blocking blocks = call.kernels.blocking(weights, tiles, call.workers.threads());
  const int64_t column_blocks = divide_round_up(c.outputs, blocks.columns);
  const auto corner = [&](int64_t tile) {
    return TileCorner{.image = tile / tile_columns / tile_rows,
                      .top = tile / tile_columns % tile_rows * winograd_tile,
                      .left = tile % tile_columns * winograd_tile};
  };
  const double cost = 9.0 * static_cast<double>(s.pixels() * c.channels * c.outputs);
  call.workers.parallel_for(
      divide_round_up(tiles, blocks.rows) * column_blocks, cost, [&](int64_t task, Workspace& workspace) {
        const int64_t first = task / column_blocks * blocks.rows, count = std::min(blocks.rows, tiles - first);
        float* inputs = workspace.operand.take(winograd_points * blocks.input_stride);
        float* products = workspace.result.take(winograd_points * blocks.product_stride);
        for (int64_t t = 0; t < count; ++t) {
          const auto [image, top, left] = corner(first + t);
          const float* pixels[winograd_points];
          for (int k = 0; k < winograd_points; ++k) {
            const int64_t i = s.vertical.source(top, k / winograd_patch),
                          j = s.horizontal.source(left, k % winograd_patch);
            pixels[k] = i < 0 || j < 0 ? zeros : x + ((image * s.vertical.in + i) * s.horizontal.in + j) * c.channels;
          }
          call.kernels.winograd_in(pixels, c.channels, inputs + t * c.channels, blocks.input_stride);
        }
        const int64_t start = task % column_blocks * blocks.columns, end = std::min(c.outputs, start + blocks.columns);
        for (int64_t column = start; column < end; column += blocks.band) {
          const int64_t columns = std::min(blocks.band, end - column);
          call.kernels.winograd_multiply(weights, blocks, inputs, count, column, columns, products);
          kernels::Epilogue in_kernel = epilogue.in_kernel(call, column);
          in_kernel.bias = c.bias_from(column);
          for (int64_t t = 0; t < count; ++t) {
            const auto [image, top, left] = corner(first + t);
            constexpr int results = winograd_tile * winograd_tile;
            int64_t offsets[results];
            for (int k = 0; k < results; ++k) {
              const int64_t i = top + k / winograd_tile, j = left + k % winograd_tile;
              offsets[k] = i < s.vertical.out && j < s.horizontal.out
                               ? ((image * s.vertical.out + i) * s.horizontal.out + j) * c.outputs
                               : -1;
            }
            call.kernels.winograd_out(products + t * blocks.band, blocks.product_stride, columns, offsets,
                                      epilogue.place(call, column), in_kernel);
            for (int k = 0; k < results && offsets[k] >= 0; k += winograd_tile)
              epilogue.complete(call, epilogue.place(call, offsets[k] + column), c.outputs,
                                std::min(winograd_tile, s.horizontal.out - left), columns, offsets[k] + column,
                                c.outputs);
          }
        }
      });
}

}  // namespace

FastStep convolve_winograd(const Convolution& c, const Epilogue& epilogue, Planner& planner) {
  const SlidingWindow& s = c.sliding;
  const Size tiles = s.out[0] * ceil_div(s.out[1], winograd_tile) * ceil_div(s.out[2], winograd_tile);
  if (s.taps != Ints{3, 3} || product(s.window.stride) != 1 || product(s.window.dilation) != 1 || c.groups != 1 ||
      !epilogue.in_place() || quantized_source(c.filter) || c.filter.constant()->operand_of(Cast::info) ||
      !planner.kernels.prefers_winograd(c.channels, c.outputs, tiles.upper()))
    return {};
  return [c, epilogue, weights = PackedWeights::of(c.filter, kernels::Algorithm::winograd, 1, planner),
          slot = planner.read(c.x), zeros = std::vector<float>(c.channels)](const Call& call) {
    run_winograd(call, c, epilogue, weights->weights, call.at(slot), zeros.data());
  };
}

}  // namespace ptec::inline engine

// Ops that combine the elements of a row, or the pixels under a window.
#include <algorithm>

#include "engine/convolution.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

namespace ptec::inline engine {
namespace {

// Calls row(call, x, width, y) for each row of the last `axes` axes.
template <class Row>
FastStep by_rows(const Node& node, Planner& planner, Row row, int64_t axes = 1) {
  const Value x = node.input();
  return
      [=, in = planner.read(x), out = node.output().id(), rows = planner.share(product(x.shape(), 0, x.rank() - axes)),
       size = product(x.shape(), x.rank() - axes)](const Call& call) {
        const int64_t width = call(size);
        call.workers.parallel_ranges(call(rows), width, [&](int64_t first, int64_t end, Workspace&) {
          for (; first < end; ++first) row(call, call.at(in) + first * width, width, call.at(out) + first * width);
        });
      };
}

FastStep sum_step(const Node& node, const Reduce& op, Planner& planner) {
  if (op.fn > Reduce::mean || op.axes != range(op.axes.front(), op.axes.back() + 1)) return {};
  const Shape& shape = node.input().shape();
  const Shape lanes{product(shape, 0, op.axes.front()), product(shape, op.axes.front(), op.axes.back() + 1),
                    product(shape, op.axes.back() + 1)};
  return [=, in = planner.read(node.input()), out = node.output().id()](const Call& call) {
    const int64_t band = call.kernels.tile_sizes.sum_columns;
    const int64_t size = call(lanes[1]), inner = call(lanes[2]), bands = divide_round_up(inner, band);
    const double divisor = op.fn == Reduce::mean ? static_cast<double>(size) : 1;
    call.workers.parallel_ranges(
        call(lanes[0]) * bands, size * std::min(inner, band), [&](int64_t k, int64_t end, Workspace&) {
          for (; k < end; ++k) {
            const int64_t outer = k / bands, column = k % bands * band;
            const float* x = call.at(in) + outer * size * inner + column;
            if (inner == 1)
              call.at(out)[outer] = static_cast<float>(call.kernels.sum(x, size) / divisor);
            else
              call.kernels.sum_rows(x, inner, size, std::min(band, inner - column), static_cast<float>(1 / divisor),
                                    call.at(out) + outer * inner + column);
          }
        });
  };
}

FastStep pool(const Node& node, const Pool& op, Planner& planner) {
  if (op.window.rank() != 2 || !op.window.channels_last) return {};
  return [op,
          sliding =
              SlidingWindow{
                  .window = op.window, .taps = op.size, .in = node.input().shape(), .out = node.output().shape()},
          in = planner.read(node.input()), out = node.output().id()](const Call& call) {
    const SlidingWindow::Sized s = sliding(call);
    const int64_t channels = call(sliding.in[3]), taps = s.vertical.taps * s.horizontal.taps;
    call.workers.parallel_ranges(
        s.batch * s.vertical.out, s.horizontal.out * channels * taps,
        [&](int64_t row, int64_t end, Workspace& workspace) {
          const float** pixels = workspace.operand.take<const float*>(taps);
          for (; row < end; ++row)
            for (int64_t j = 0, image = row / s.vertical.out, i = row % s.vertical.out; j < s.horizontal.out; ++j) {
              int64_t count = 0;
              for (int64_t t = 0; t < s.vertical.taps; ++t)
                for (int64_t u = 0, y = s.vertical.source(i, t); u < s.horizontal.taps && y >= 0; ++u)
                  if (const int64_t x = s.horizontal.source(j, u); x >= 0)
                    pixels[count++] = call.at(in) + ((image * s.vertical.in + y) * s.horizontal.in + x) * channels;
              (op.average ? call.kernels.average_pool : call.kernels.max_pool)(
                  pixels, count, channels, call.at(out) + (row * s.horizontal.out + j) * channels);
            }
        });
  };
}

void softmax_row(const Call& call, const float* x, int64_t width, float* y) {
  const float inverse_sum = 1 / call.kernels.exponentials(x, width, 1, y);
  call.kernels.mul(y, 1, &inverse_sum, 0, width, y);
}

void fake_quantize_row(const Call& call, const float* x, int64_t width, float* y) {
  const auto [quantization, scale] = call.kernels.choose_quantization(x, width);
  call.kernels.fake_quantize(x, width, quantization, scale, y);
}

}  // namespace

FastStep fast_reduction(const Node& node, Planner& planner) {
  if (node.inputs().empty() || !is_f32(node.input())) return {};
  if (const auto* op = node.as<Reduce>()) return sum_step(node, *op, planner);
  if (const auto* op = node.as<Pool>()) return pool(node, *op, planner);
  if (const auto* op = node.as<RoundDynamic>()) return by_rows(node, planner, fake_quantize_row, op->axes);
  if (const auto* op = node.as<Norm>())
    return by_rows(node, planner,
                   [op = *op, gain = planner.read(node, 1), bias = planner.read(node, 2)](
                       const Call& call, const float* x, int64_t width, float* y) {
                     call.kernels.norm(x, width, op.centered, op.epsilon, call.at(gain), call.at(bias), y);
                   });
  const auto* op = node.as<Softmax>();
  if (!op || op->axis != node.input().rank() - 1) return {};
  if (!op->log) return by_rows(node, planner, softmax_row);
  return by_rows(node, planner, [](const Call& call, const float* x, int64_t width, float* y) {
    call.kernels.log_softmax(x, width, y);
  });
}

}  // namespace ptec::inline engine

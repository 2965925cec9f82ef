// Ops that combine the elements of a row, or the pixels under a window.
#include <algorithm>

#include "engine/image.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

namespace ptec {
namespace {

// Calls row(call, x, width, y) for each row of the last `axes` axes.
template <class Row>
FastStep by_rows(const Node& node, Planner& planner, Row row, int64_t axes = 1) {
  const Value x = node.input();
  return
      [=, in = planner.read(x), out = node.output().id(), rows = planner.share(product(x.shape(), 0, x.rank() - axes)),
       size = product(x.shape(), x.rank() - axes)](const Call& call) {
        const int64_t width = call(size);
        call.machine.runs(call(rows), width, [&](int64_t first, int64_t end, Bench&) {
          for (; first < end; ++first) row(call, call.at(in) + first * width, width, call.at(out) + first * width);
        });
      };
}

FastStep sums(const Node& node, const Reduce& op, Planner& planner) {
  if (op.fn > Reduce::mean || op.axes != range(op.axes.front(), op.axes.back() + 1)) return {};
  const Shape& shape = node.input().shape();
  const Shape lanes{product(shape, 0, op.axes.front()), product(shape, op.axes.front(), op.axes.back() + 1),
                    product(shape, op.axes.back() + 1)};
  return [=, in = planner.read(node.input()), out = node.output().id()](const Call& call) {
    constexpr int64_t band = 64;
    const int64_t size = call(lanes[1]), inner = call(lanes[2]), bands = blocks_of(inner, band);
    const double divisor = op.fn == Reduce::mean ? static_cast<double>(size) : 1;
    call.machine.runs(call(lanes[0]) * bands, size * std::min(inner, band), [&](int64_t k, int64_t end, Bench&) {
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
  return [op, sliding = Sliding{op.window, op.size, node.input().shape(), node.output().shape()},
          in = planner.read(node.input()), out = node.output().id()](const Call& call) {
    const Sliding::Sized s = sliding(call);
    const int64_t channels = call(sliding.in[3]), taps = s.down.taps * s.along.taps;
    call.machine.runs(s.batch * s.down.out, s.along.out * channels * taps, [&](int64_t row, int64_t end, Bench& bench) {
      const float** pixels = bench.operand.take<const float*>(taps);
      for (; row < end; ++row)
        for (int64_t j = 0, image = row / s.down.out, i = row % s.down.out; j < s.along.out; ++j) {
          int64_t count = 0;
          for (int64_t t = 0; t < s.down.taps; ++t)
            for (int64_t u = 0, y = s.down.source(i, t); u < s.along.taps && y >= 0; ++u)
              if (const int64_t x = s.along.source(j, u); x >= 0)
                pixels[count++] = call.at(in) + ((image * s.down.in + y) * s.along.in + x) * channels;
          (op.average ? call.kernels.average_pool : call.kernels.max_pool)(
              pixels, count, channels, call.at(out) + (row * s.along.out + j) * channels);
        }
    });
  };
}

void softmax_row(const Call& call, const float* x, int64_t width, float* y) {
  const float share = 1 / call.kernels.exponentials(x, width, 1, y);
  call.kernels.mul(y, 1, &share, 0, width, y);
}

void round_row(const Call& call, const float* x, int64_t width, float* y) {
  const auto [rounding, scale] = dynamic_rounding(call.kernels, x, width);
  call.kernels.round(x, width, rounding, scale, y);
}

}  // namespace

std::pair<kernels::Rounding, float> dynamic_rounding(const kernels::Set& set, const float* x, int64_t count) {
  float low = 0, high = 0;
  set.extremes(x, count, low, high);
  const float scale = std::max((high - low) / 255, 0x1p-126F), least = std::nearbyint(low * (1 / scale));
  return {{1 / scale, least, least + 255}, scale};
}

FastStep fast_reduction(const Node& node, Planner& planner) {
  if (node.inputs().empty() || !is_f32(node.input())) return {};
  if (const auto* op = node.as<Reduce>()) return sums(node, *op, planner);
  if (const auto* op = node.as<Pool>()) return pool(node, *op, planner);
  if (const auto* op = node.as<RoundDynamic>()) return by_rows(node, planner, round_row, op->axes);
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

}  // namespace ptec

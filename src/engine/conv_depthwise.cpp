#include "engine/image.h"
#include "engine/packed.h"
#include "ops/quantize.h"

namespace ptec {

// Levels are multiplied as floats, which is exact while their sums stay under 2^24.
FastStep convolve_depthwise(const Convolution& c, const Epilogue& after, Planner& planner) {
  const int64_t taps = product(c.sliding.taps), channels = c.channels;
  if (c.groups != channels || c.outputs != channels || channels < planner.kernels.lanes) return {};
  const Constant& weight = *c.filter.constant();
  const Value bytes = row_scales(weight) && taps * 255 * 128 <= 1 << 24 ? bytes_behind(c.x) : Value();
  const std::vector<float> filter =
      (bytes ? *quantized_source(weight) : weight).load().reshaped({channels, taps}).permuted({1, 0}).values<float>();
  planner.other_bytes += filter.size() * sizeof(float);
  std::vector<float> scales = bytes ? *row_scales(weight) : std::vector<float>();
  for (float& scale : scales) scale *= bytes.type().encoding->scales[0];
  const float zero_point = bytes ? static_cast<float>(bytes.type().encoding->zero_points[0]) : 0;
  return [=, slot = planner.read(bytes ? bytes : c.x)](const Call& call) {
    const Sliding::Sized s = c.sliding(call);
    const int64_t line = s.along.out * channels, row_bytes = s.along.in * channels * (scales.empty() ? 4 : 1);
    call.machine.each(
        s.batch * s.down.out, 4.0 * static_cast<double>(s.pixels() * channels * taps), [&](int64_t row, Bench& bench) {
          const void** rows = bench.operand.take<const void*>(s.down.taps);
          for (int64_t t = 0; t < s.down.taps; ++t) {
            const int64_t y = s.down.source(row % s.down.out, t);
            rows[t] = y < 0 ? nullptr : call.at<std::byte>(slot) + (row / s.down.out * s.down.in + y) * row_bytes;
          }
          kernels::Depthwise d{rows,
                               s.down.taps,
                               s.along.taps,
                               s.along.stride,
                               s.along.dilation,
                               s.along.before,
                               s.along.in,
                               s.along.out,
                               channels,
                               filter.data(),
                               zero_point,
                               after.in_place() ? after.place(call, row * line) : bench.result.take(line),
                               after.finish(call, row * line)};
          d.finish.bias = c.bias_from(0);
          if (!scales.empty()) d.finish.scales = scales.data(), d.bytes = after.bytes(call, row * line);
          (scales.empty() ? call.kernels.depthwise : call.kernels.integer_depthwise)(d);
          if (!d.bytes.y) after.complete(call, d.y, line, 1, line, row * line, line);
        });
  };
}

}  // namespace ptec

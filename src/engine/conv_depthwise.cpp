#include "engine/convolution.h"
#include "engine/packed_weights.h"
#include "ops/quantize.h"

namespace ptec::inline engine {

FastStep convolve_depthwise(const Convolution& c, const Epilogue& epilogue, Planner& planner) {
  const int64_t taps = product(c.sliding.taps), channels = c.channels;
  if (c.groups != channels || c.outputs != channels || !planner.kernels.fits_depthwise(channels)) return {};
  const Constant& weight = *c.filter.constant();
  const Value quantized = row_scales(weight) && planner.kernels.fits_int8_depthwise(taps) ? int8_source(c.x) : Value();
  const Constant& stored = quantized ? *quantized_source(weight) : weight;
  const std::vector<float> filter = stored.load().reshaped({channels, taps}).permuted({1, 0}).values<float>();
  planner.other_bytes += filter.size() * sizeof(float);
  std::vector<float> scales = quantized ? *row_scales(weight) : std::vector<float>();
  for (float& scale : scales) scale *= quantized.type().encoding->scales[0];
  const float zero_point = quantized ? static_cast<float>(quantized.type().encoding->zero_points[0]) : 0;
  return [=, slot = planner.read(quantized ? quantized : c.x)](const Call& call) {
    const SlidingWindow::Sized s = c.sliding(call);
    const int64_t line = s.horizontal.out * channels, row_bytes = s.horizontal.in * channels * (scales.empty() ? 4 : 1);
    const double cost = 4.0 * static_cast<double>(s.pixels() * channels * taps);
    call.workers.parallel_for(s.batch * s.vertical.out, cost, [&](int64_t row, Workspace& workspace) {
      const void** rows = workspace.operand.take<const void*>(s.vertical.taps);
      for (int64_t t = 0; t < s.vertical.taps; ++t) {
        const int64_t y = s.vertical.source(row % s.vertical.out, t);
        rows[t] = y < 0 ? nullptr : call.at<std::byte>(slot) + (row / s.vertical.out * s.vertical.in + y) * row_bytes;
      }
      kernels::Depthwise d{.rows = rows,
                           .height = s.vertical.taps,
                           .taps = s.horizontal.taps,
                           .stride = s.horizontal.stride,
                           .dilation = s.horizontal.dilation,
                           .before = s.horizontal.before,
                           .width = s.horizontal.in,
                           .outputs = s.horizontal.out,
                           .channels = channels,
                           .filter = filter.data(),
                           .zero_point = zero_point,
                           .y = epilogue.in_place() ? epilogue.place(call, row * line) : workspace.result.take(line),
                           .epilogue = epilogue.in_kernel(call, row * line)};
      d.epilogue.bias = c.bias_from(0);
      if (!scales.empty()) {
        d.epilogue.scales = scales.data();
        d.requantization = epilogue.requantization(call, row * line);
      }
      (scales.empty() ? call.kernels.depthwise : call.kernels.depthwise_i8)(d);
      if (!d.requantization.y) epilogue.complete(call, d.y, line, 1, line, row * line, line);
    });
  };
}

}  // namespace ptec::inline engine

// Convolutions that read their pixels in place, one row of the result at a time: depthwise ones, and those in narrow
// groups.
#include "engine/convolution.h"
#include "engine/packed_weights.h"
#include "ops/quantize.h"

namespace ptec::inline engine {
namespace {

struct DirectConvolution {
  void operator()(const Call& call) const {
    const SlidingWindow::Sized s = c.sliding(call);
    const int64_t line = s.horizontal.out * c.outputs, row_bytes = s.horizontal.in * std::ssize(padding);
    const double cost = 4.0 * static_cast<double>(s.pixels()) * static_cast<double>(filter.size());
    call.workers.parallel_for(s.batch * s.vertical.out, cost, [&](int64_t row, Workspace& workspace) {
      const void** rows = workspace.operand.take<const void*>(s.vertical.taps);
      for (int64_t t = 0; t < s.vertical.taps; ++t) {
        const int64_t y = s.vertical.source(row % s.vertical.out, t);
        rows[t] = y < 0 ? nullptr : call.at<std::byte>(slot) + (row / s.vertical.out * s.vertical.in + y) * row_bytes;
      }
      kernels::DirectConv d{.rows = rows,
                            .height = s.vertical.taps,
                            .taps = s.horizontal.taps,
                            .stride = s.horizontal.stride,
                            .dilation = s.horizontal.dilation,
                            .before = s.horizontal.before,
                            .width = s.horizontal.in,
                            .outputs = s.horizontal.out,
                            .channels = c.channels,
                            .filter = filter.data(),
                            .zero_point = zero_point,
                            .padding = padding.data(),
                            .y = epilogue.in_place() ? epilogue.place(call, row * line) : workspace.result.take(line),
                            .epilogue = epilogue.in_kernel(call, row * line),
                            .filter_columns = columns.empty() ? nullptr : columns.data(),
                            .group_inputs = c.channels / c.groups,
                            .group_outputs = c.outputs / c.groups};
      d.epilogue.bias = c.bias_from(0);
      if (!scales.empty()) {
        d.epilogue.scales = scales.data();
        d.requantization = epilogue.requantization(call, row * line);
      }
      kernel(d);
      if (!d.requantization.y) epilogue.complete(call, d.y, line, 1, line, row * line, line);
    });
  }

  Convolution c;
  Epilogue epilogue;
  void (*kernel)(const kernels::DirectConv&);
  int slot;
  std::vector<float> filter;
  std::vector<std::byte> padding = std::vector<std::byte>(c.channels * sizeof(float));  // One pixel.
  // For i8 pixels.
  std::vector<float> scales;
  std::vector<int8_t> columns;
  float zero_point = 0;
};

// As [height, inputs of a group, taps, outputs].
std::vector<float> direct_filter(const Constant& weight, Planner& planner) {
  planner.other_bytes += weight.type().count().value() * sizeof(float);
  return weight.load().permuted({1, 3, 2, 0}).values<float>();
}

}  // namespace

FastStep convolve_depthwise(const Convolution& c, const Epilogue& epilogue, Planner& planner) {
  const kernels::Set& set = planner.kernels;
  if (c.groups != c.channels || c.outputs != c.channels || !set.fits_depthwise(c.channels)) return {};
  const Constant& weight = *c.filter.constant();
  const Ints& taps = c.sliding.taps;
  const Value quantized = row_scales(weight) && set.fits_int8_depthwise(product(taps)) ? int8_source(c.x) : Value();
  DirectConvolution step{.c = c,
                         .epilogue = epilogue,
                         .kernel = quantized ? set.depthwise_i8 : set.depthwise,
                         .slot = planner.read(quantized ? quantized : c.x),
                         .filter = direct_filter(quantized ? *quantized_source(weight) : weight, planner)};
  if (!quantized) return step;
  const Encoding& e = *quantized.type().encoding;
  step.padding.assign(c.channels, static_cast<std::byte>(e.zero_points[0]));
  step.scales = *row_scales(weight);
  for (float& scale : step.scales) scale *= e.scales[0];
  step.columns = set.depthwise_columns(step.filter.data(), taps[0], taps[1], c.channels);
  step.zero_point = static_cast<float>(e.zero_points[0]);
  return step;
}

FastStep convolve_narrow_groups(const Convolution& c, const Epilogue& epilogue, Planner& planner) {
  const Window& w = c.sliding.window;
  if (c.groups == 1 || c.sliding.taps != Ints{3, 3} || (w.stride[1] != 1 && (w.stride[1] != 2 || w.dilation[1] != 1)) ||
      quantized_source(c.filter) || !planner.kernels.prefers_grouped(c.channels / c.groups, c.outputs / c.groups))
    return {};
  return DirectConvolution{.c = c,
                           .epilogue = epilogue,
                           .kernel = planner.kernels.grouped,
                           .slot = planner.read(c.x),
                           .filter = direct_filter(*c.filter.constant(), planner)};
}

}  // namespace ptec::inline engine

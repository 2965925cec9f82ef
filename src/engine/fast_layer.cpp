// Convolutions and linear layers with constant weights.
#include <algorithm>

#include "engine/linear_int4.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/quantize.h"

namespace ptec::inline engine {

Value int8_source(Value x) {
  const Value quantized = x.from<Dequantize>() ? x.producer().input() : Value();
  return quantized && quantized.dtype() == DType::i8 && quantized.type().encoding->block.empty() ? quantized : Value();
}

bool is_fast_layer(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv ? conv->transposed || conv->window.rank() != 2 || !conv->window.channels_last : !node.as<Linear>())
    return false;
  return is_f32(node.input()) &&
         std::all_of(node.inputs().begin() + 1, node.inputs().end(), [](Value x) { return x.constant(); }) &&
         node.input(1).type().count() != 0;
}

FastStep layer_step(const Node& node, FusedElementwise fused, int place, Value result, Planner& planner) {
  const Value x = node.input(), filter = node.input(1);
  const Ints sizes = fixed(filter.shape());
  const auto* conv = node.as<Conv>();
  const Shape row{1, 1, planner.share(product(x.shape(), 0, x.rank() - 1))};
  const Window pointwise{.stride = {1, 1}, .dilation = {1, 1}, .before = {0, 0}, .after = {0, 0}};
  const int64_t groups = conv ? conv->groups : 1;
  const Convolution c{
      .sliding = conv ? SlidingWindow{.window = conv->window,
                                      .taps = {sizes[1], sizes[2]},
                                      .in = x.shape(),
                                      .out = node.output().shape()}
                      : SlidingWindow{.window = pointwise, .taps = {1, 1}, .in = row, .out = row},
      .channels = sizes.back() * groups,
      .outputs = sizes[0],
      .groups = groups,
      .x = x,
      .filter = filter,
      .bias = node.inputs().size() == 3 ? node.input(2).constant()->load().values<float>() : std::vector<float>()};
  const Epilogue epilogue(std::move(fused), place, result, planner);
  if (FastStep step = linear_int4(node, c, epilogue, planner)) return step;
  for (const auto algorithm : {convolve_depthwise, convolve_narrow_groups, convolve_winograd})
    if (FastStep step = algorithm(c, epilogue, planner)) return step;
  return convolve_gemm(c, epilogue, planner);
}

FastStep fast_layer(const Node& node, Planner& planner) {
  return is_fast_layer(node) ? layer_step(node, FusedElementwise(node.output()), 0, node.output(), planner)
                             : FastStep();
}

}  // namespace ptec::inline engine

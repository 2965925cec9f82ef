// Convolutions and linear layers with constant weights.
#include <algorithm>

#include "engine/nibbles.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/quantize.h"

namespace ptec {

Value bytes_behind(Value x) {
  const Value bytes = x.from<Dequantize>() ? x.producer().input() : Value();
  return bytes && bytes.dtype() == DType::i8 && bytes.type().encoding->block.empty() ? bytes : Value();
}

bool is_fast_layer(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv ? conv->transposed || conv->window.rank() != 2 || !conv->window.channels_last : !node.as<Linear>())
    return false;
  return is_f32(node.input()) &&
         std::all_of(node.inputs().begin() + 1, node.inputs().end(), [](Value x) { return x.constant(); }) &&
         node.input(1).type().count() != 0;
}

FastStep layer_step(const Node& node, Sweep after, int place, Value result, Planner& planner) {
  const Value x = node.input(), filter = node.input(1);
  const Ints sizes = fixed(filter.shape());
  const auto* conv = node.as<Conv>();
  const Shape row{1, 1, planner.share(product(x.shape(), 0, x.rank() - 1))};
  const Convolution c{
      conv ? Sliding{conv->window, {sizes[1], sizes[2]}, x.shape(), node.output().shape()}
           : Sliding{Window{{1, 1}, {1, 1}, {0, 0}, {0, 0}}, {1, 1}, row, row},
      sizes.back() * (conv ? conv->groups : 1),
      sizes[0],
      conv ? conv->groups : 1,
      x,
      filter,
      node.inputs().size() == 3 ? node.input(2).constant()->load().values<float>() : std::vector<float>()};
  const Epilogue epilogue(std::move(after), place, result, planner);
  if (FastStep step = multiply_nibbles(node, c, epilogue, planner)) return step;
  for (const auto form : {convolve_depthwise, convolve_winograd})
    if (FastStep step = form(c, epilogue, planner)) return step;
  return convolve_by_products(c, epilogue, planner);
}

FastStep fast_layer(const Node& node, Planner& planner) {
  return is_fast_layer(node) ? layer_step(node, Sweep(node.output()), 0, node.output(), planner) : FastStep();
}

}  // namespace ptec

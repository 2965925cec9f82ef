// Convolution in every form, and the patches that it reads.
#include "ops/conv.h"

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

Value convolution(Call& c) {
  const Value input = c.tensor("input"), weight = c.tensor("weight");
  const int64_t rank = weight.rank() - 2;
  require(rank >= 1, "{} cannot be a filter", weight.type());
  c.ignore({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
  Conv op{.window = Window{c.integers("stride", rank, 1), c.integers("dilation", rank, 1), Ints(rank), Ints(rank)},
          .groups = c.integer("groups", 1),
          .transposed = c.flag("transposed", c.name().starts_with("conv_transpose"))};
  Window& w = op.window;
  if (c.overload() != "padding" && c.name() != "_convolution_mode") {
    w.before = w.after = c.integers("padding", rank, 0);
  } else if (c.text("padding", "valid") == "same") {
    for (int64_t k = 0; k < rank; ++k) {
      const int64_t total = w.span(k, weight.size(k + 2)).value() - 1;
      w.after[k] = total - (w.before[k] = total / 2);
    }
  }
  const Ints extra = c.integers("output_padding", rank, 0);
  if (op.transposed) op.extra = extra;
  Values inputs{with_rank(input, rank + 2), op.transposed ? swap_filter_channels(weight, op.groups) : weight};
  if (c.has("bias")) inputs.push_back(c.tensor("bias"));
  const Value y = add_op(op, inputs);
  return input.rank() == y.rank() ? y : squeeze(y, 0);
}

// The input is [time, batch, channels], and the filter [taps, inputs, outputs].
Value conv_tbc(Call& c) {
  const Ints padding{c.integer("pad", 0)};
  const Values inputs{move_axis(c.self(), 0, 2), transpose(c.tensor("weight"), 0, 2), c.tensor("bias")};
  return move_axis(add_op(Conv{{{1}, {1}, padding, padding}}, inputs), 2, 0);
}

Window patch_window(Call& c) {
  const Ints padding = c.integers("padding", 2, 0);
  Window w{c.integers("stride", 2, 1), c.integers("dilation", 2, 1), padding, padding};
  w.check({DType::f32, Shape(4)});
  return w;
}

// Where each tap of each patch lies in the flattened, padded image, as [taps, patches].
Value patch_positions(Call& c, const Window& w, const Shape& image) {
  Graph& graph = c.graph();
  const Ints taps = c.integers("kernel_size", 2, 1);
  const auto line = [&](int64_t k) {
    return along(iota(graph, taps[k]) * size_value(graph, w.dilation[k]), k, 4) +
           along(iota(graph, w.positions(k, image[k], taps[k])) * size_value(graph, w.stride[k]), k + 2, 4);
  };
  return flatten(flatten(line(0) * size_value(graph, image[1] + 2 * w.before[1]) + line(1), 2), 0, 1);
}

Value im2col(Call& c) {
  const Window w = patch_window(c);
  const Value x = c.self(), positions = patch_positions(c, w, {x.size(-2), x.size(-1)});
  const Value patches = flatten(take(flatten(w.pad(with_rank(x, 4), 0), 2), 2, positions), 1, 2);
  return x.rank() == 4 ? patches : squeeze(patches, 0);
}

Value col2im(Call& c) {
  const Window w = patch_window(c);
  const Shape image = c.sizes("output_size");
  require(image.size() == 2, "its output size must have 2 numbers");
  const Shape padded{image[0] + 2 * w.before[0], image[1] + 2 * w.before[1]};
  const Value x = c.self().dtype() == DType::boolean ? cast(c.self(), DType::i64) : widen(c.self());
  const Value positions = patch_positions(c, w, image);
  const Value patches = flatten(unflatten(x, -2, {x.size(-2) / positions.size(0), positions.size(0)}), -2);
  const Value blank = full(c.graph(), patches.type().with_size(-1, product(padded)), 0);
  const Value y = unflatten(put(blank, -1, positions, patches, true), -1, padded);
  return slice(slice(y, -2, w.before[0], image[0]), -1, w.before[1], image[1]);
}

const Importers conv_importers{
    {"conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution "
     "_convolution_mode",
     convolution},
    {"conv_tbc", conv_tbc},
    {"im2col", im2col},
    {"col2im", col2im},
};

}  // namespace
}  // namespace ptec::inline importing

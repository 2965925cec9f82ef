// Convolution in every form.
#include "ops/conv.h"

#include "import/call.h"
#include "ops/shape.h"

namespace ptec {
namespace {

Value convolution(Call& c) {
  const Value input = c.tensor("input"), weight = c.tensor("weight");
  const int64_t rank = weight.rank() - 2;
  require(rank >= 1, "{} cannot be a filter", weight.type());
  c.ignore({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
  Conv op{.window = {c.integers("stride", rank, 1), c.integers("dilation", rank, 1), Ints(rank), Ints(rank)},
          .groups = c.integer("groups", 1),
          .transposed = c.flag("transposed", c.name().starts_with("conv_transpose"))};
  Window& w = op.window;
  if (c.overload() != "padding") {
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

const Importers rows{
    {"conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution", convolution},
};

}  // namespace
}  // namespace ptec

#include "ops/rotary.h"

#include "ir/define_op.h"
#include "ir/interpret.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {

const OpInfo Rotary::info = define_op<Rotary>("rotary");

Type Rotary::infer(const Types& in) const {
  expect_inputs(in, 3, 3, 3);
  expect_float(in[0]);
  require(in[0].size(-1).value() % 2 == 0 && in[1] == in[2] && in[1].size(-1) == in[0].size(-1) &&
              broadcast(in[0].shape, in[1].shape) == in[0].shape,
          "it cannot rotate {} by {} and {}", in[0], in[1], in[2]);
  return in[0];
}

Tensor Rotary::run(const Frame& f) const { return run_decomposed(*this, f)[0]; }

// The signs go with the sines, which all layers share.
Value Rotary::decompose(const Values& in) const {
  const Value x = in[0];
  const int64_t half = x.size(-1).value() / 2;
  std::vector<double> signs(half, -1);
  signs.resize(2 * half, 1);
  const Value swapped = concat({slice(x, -1, half, half), slice(x, -1, 0, half)}, -1);
  return x * in[1] + swapped * (in[2] * constant(x.graph(), Tensor::of(x.dtype(), {2 * half}, signs)));
}

}  // namespace ptec

#include "ops/norm.h"

#include <numeric>

#include "ir/define_op.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec {

const OpInfo Norm::info = define_op<Norm>("norm");

void Norm::fields(Fields& f) {
  f("centered", centered);
  f("epsilon", epsilon);
}

Type Norm::infer(const Types& in) const {
  expect_inputs(in, 1, 3, 3);
  expect_float(in[0]);
  const Type row = in[0].with(Shape{in[0].size(-1)});
  for (size_t k = 1; k < in.size(); ++k)
    require(compatible(in[k], row), "{} does not fit the last axis of {}", in[k], in[0]);
  return in[0];
}

Tensor Norm::run(const Frame& f) const {
  const int64_t width = f.in[0].size(-1);
  const auto parameter = [&](size_t k, double absent) {
    return k < f.in.size() ? f.in[k].values<double>() : std::vector(width, absent);
  };
  const std::vector<double> gain = parameter(1, 1), bias = parameter(2, 0);
  std::vector<double> values = f.in[0].values<double>();
  for (double* row = values.data(); row != values.data() + values.size(); row += width) {
    const double average = centered ? std::accumulate(row, row + width, 0.0) / width : 0;
    for (int64_t k = 0; k < width; ++k) row[k] -= average;
    const double deviation = std::sqrt(dot(row, row, width) / width + epsilon);
    for (int64_t k = 0; k < width; ++k) row[k] = row[k] / deviation * gain[k] + bias[k];
  }
  return f.allocate().assign(values);
}

Value Norm::decompose(const Values& in) const {
  Value x = centered ? in[0] - mean(in[0], {-1}) : in[0];
  x = x * unary(Unary::rsqrt, mean(x * x, {-1}) + epsilon);
  if (in.size() > 1) x = x * in[1];
  return in.size() > 2 ? x + in[2] : x;
}

Value normalize(const Norm& op, Value x, int64_t axes, Value gain, Value bias) {
  Values inputs{flatten(x, -axes)};
  if (bias && !gain) gain = full(x.graph(), bias.type(), 1);
  for (const Value parameter : {gain, bias})
    if (parameter) inputs.push_back(flatten(cast(parameter, x.dtype())));
  return reshape(add_op(op, inputs), x.shape());
}

}  // namespace ptec

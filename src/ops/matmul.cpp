#include "ops/matmul.h"

#include "ir/define_op.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

int64_t dot(const int64_t* a, const int64_t* b, int64_t count) {
  uint64_t total = 0;
  for (int64_t k = 0; k < count; ++k) total += static_cast<uint64_t>(a[k]) * b[k];
  return static_cast<int64_t>(total);
}
using ptec::dot;

// a [..., m, k] by b [..., n, k], plus an optional bias [n].
template <class T>
Tensor multiply(const Tensor& a, const Tensor& b, const Tensor* bias, const Tensor& out) {
  if (out.count() == 0) return out;
  const std::vector<T> left = a.values<T>(), right = b.values<T>(),
                       shift = bias ? bias->values<T>() : std::vector<T>(out.size(-1));
  const Ints a_strides = broadcast_strides(a.sizes(), out.rank()), b_strides = broadcast_strides(b.sizes(), out.rank());
  const int64_t depth = a.size(-1);
  std::vector<T> results;
  Ints batch(out.rank() - 2);
  do {
    const T *rows = left.data() + offset_of(batch, a_strides), *columns = right.data() + offset_of(batch, b_strides);
    for (int64_t m = 0; m < out.size(-2); ++m)
      for (int64_t n = 0; n < out.size(-1); ++n)
        results.push_back(dot(rows + m * depth, columns + n * depth, depth) + shift[n]);
  } while (next_index(batch, out.sizes()));
  return out.assign(results);
}

auto multiplier(DType dtype) { return is_float(dtype) ? multiply<double> : multiply<int64_t>; }

}  // namespace

double dot(const double* a, const double* b, int64_t count) {
  double sums[4] = {};  // Independent, so that the additions overlap.
  int64_t k = 0;
  for (; k + 4 <= count; k += 4)
    for (int lane = 0; lane < 4; ++lane) sums[lane] += a[k + lane] * b[k + lane];
  for (; k < count; ++k) sums[0] += a[k] * b[k];
  return sums[0] + sums[1] + sums[2] + sums[3];
}

const OpInfo MatMul::info = define_op<MatMul>("matmul");
Type MatMul::infer(const Types& in) const {
  expect_inputs(in, 2, 2, 2);
  const Type &a = in[0], &b = in[1];
  require(a.rank() >= 2 && b.rank() >= 2 && may_equal(a.size(-1), b.size(transpose_b ? -1 : -2)),
          "{} and {} cannot be multiplied", a, b);
  Shape shape = broadcast({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.insert(shape.end(), {a.size(-2), b.size(transpose_b ? -2 : -1)});
  return {a.dtype, shape};
}
Tensor MatMul::run(const Frame& f) const {
  Ints order = range(0, f.in[1].rank());
  if (!transpose_b) std::swap(order.end()[-1], order.end()[-2]);
  return multiplier(f.out[0].dtype)(f.in[0], f.in[1].permuted(order), nullptr, f.allocate());
}

const OpInfo Linear::info = define_op<Linear>("linear");
Type Linear::infer(const Types& in) const {
  expect_inputs(in, 2, 3, 3);
  require(in[0].rank() >= 1 && in[1].rank() == 2 && may_equal(in[0].size(-1), in[1].size(1)),
          "the weight {} does not fit {}", in[1], in[0]);
  if (in.size() == 3)
    require(compatible(in[2], in[2].with(Shape{in[1].size(0)})), "the bias {} does not fit the weight {}", in[2],
            in[1]);
  return in[0].with_size(-1, in[1].size(0));
}
Tensor Linear::run(const Frame& f) const {
  const Tensor &x = f.in[0], out = f.allocate();
  const int64_t rows = product(std::span(x.sizes()).first(x.rank() - 1));
  multiplier(out.dtype())(x.reshaped({rows, x.size(-1)}), f.in[1], f.in.size() == 3 ? &f.in[2] : nullptr,
                          out.reshaped({rows, out.size(-1)}));
  return out;
}
Value Linear::decompose(const Values& in) const {
  const Value x = in[0], weight = in[1];
  Value y = matmul(x.rank() > 2 ? flatten(x, 0, -2) : x, transpose(weight, 0, 1));
  if (in.size() == 3) y = y + in[2];
  return reshape(y, x.type().with_size(-1, weight.size(0)).shape);
}

Value matmul(Value a, Value b) {
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  return add_op(MatMul{}, {a, b});
}

Value linear(Value x, Value weight, Value bias) {
  return add_op(Linear{}, bias ? Values{x, weight, bias} : Values{x, weight});
}

}  // namespace ptec

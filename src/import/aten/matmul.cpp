// Products of matrices and vectors.
#include "ops/matmul.h"

#include <algorithm>

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// In the result's dtype, but with integers for bools, which have no arithmetic.
DType number_dtype(const Call& c) { return c.dtype() == DType::boolean ? DType::i64 : c.dtype(); }
Value operand(Call& c, Call::Name name) { return c.tensor(name, number_dtype(c)); }
Value product_of(Call& c, Call::Name a, Call::Name b) { return matmul(operand(c, a), operand(c, b)); }
Value outer(Call& c, Call::Name a, Call::Name b) { return unsqueeze(operand(c, a), 1) * operand(c, b); }

Value linear_layer(Call& c) {
  const Value x = c.tensor("input"), weight = c.tensor("weight"), bias = c.optional("bias");
  if (weight.rank() == 2 && (!bias || bias.shape() == Shape{weight.size(0)})) return linear(x, weight, bias);
  const Value y = matmul(x, weight.rank() == 2 ? transpose(weight, 0, 1) : weight);
  return bias ? y + bias : y;
}

// beta * self + alpha * product. With a beta of 0, NaNs in self do not show.
Value accumulated(Call& c, Value product) {
  product = product * c.tensor("alpha", product.dtype(), 1);
  const Value start = operand(c, "self"), beta = c.tensor("beta", product.dtype(), 1);
  return c.is_literal("beta") && c.real("beta") == 0 ? product : product + start * beta;
}

Value addbmm(Call& c) {
  return accumulated(c, matmul(flatten(transpose(c.tensor("batch1"), 0, 1), 1), flatten(c.tensor("batch2"), 0, 1)));
}

Value vecdot(Call& c) {
  const Value terms = widen(operand(c, "x")) * widen(operand(c, "y"));
  return sum(with_rank(terms, 1), {c.axis("dim", terms.rank(), -1)}, false);
}

Value cross(Call& c) {
  const Value a = widen(c.self()), b = widen(c.tensor("other"));
  const int64_t first_of_three = std::ranges::find(a.shape(), Size(3)) - a.shape().begin();
  const int64_t axis = c.axis("dim", a.rank(), c.name() == "cross" ? first_of_three : -1);
  const auto rolled = [&](Value x, int64_t by) {
    return concat({slice(x, axis, by, 3 - by), slice(x, axis, 0, by)}, axis);
  };
  return rolled(a, 1) * rolled(b, 2) - rolled(a, 2) * rolled(b, 1);
}

// Takes the cheapest pair of neighbours first.
Value chain(Call& c) {
  Values factors = c.tensors(c.first());
  require(!factors.empty(), "it has no operands");
  const auto cost = [&](size_t k) {
    const Size work = factors[k].type().count() * (factors[k + 1].rank() == 2 ? factors[k + 1].size(1) : 1);
    return work.upper();
  };
  while (factors.size() > 1) {
    size_t best = 0;
    for (size_t k = 1; k + 1 < factors.size(); ++k)
      if (cost(k) < cost(best)) best = k;
    factors[best] = matmul(factors[best], factors[best + 1]);
    factors.erase(factors.begin() + static_cast<ptrdiff_t>(best) + 1);
  }
  return factors[0];
}

Value factorization(Call&) {
  throw Error("matrix factorizations, inverses and solvers are not supported")
      .help("work the result out before the export, or in the app and pass it in");
}

Value matrix_power(Call& c) {
  int64_t n = c.integer("n");
  Value square = c.self(), result;
  if (n < 0) return factorization(c);
  if (n == 0) {
    const Value index = iota(c.graph(), square.size(-1));
    return expand(cast(equal(unsqueeze(index, 1), index), c.dtype()), square.shape());
  }
  for (; n > 0; n /= 2) {
    if (n % 2 == 1) result = result ? matmul(result, square) : square;
    if (n > 1) square = matmul(square, square);
  }
  return result;
}

const Importers matmul_importers{
    {"linear", linear_layer},
    {"matmul linalg_matmul vdot", [](Call& c) { return product_of(c, "self", "other"); }},
    {"mm bmm _int_mm", [](Call& c) { return product_of(c, "self", "mat2"); }},
    {"mv", [](Call& c) { return product_of(c, "self", "vec"); }},
    {"dot", [](Call& c) { return product_of(c, "self", "tensor"); }},
    {"outer ger", [](Call& c) { return outer(c, "self", "vec2"); }},
    {"addmm", [](Call& c) { return accumulated(c, product_of(c, "mat1", "mat2")); }},
    {"addmv", [](Call& c) { return accumulated(c, product_of(c, "mat", "vec")); }},
    {"addr", [](Call& c) { return accumulated(c, outer(c, "vec1", "vec2")); }},
    {"baddbmm", [](Call& c) { return accumulated(c, product_of(c, "batch1", "batch2")); }},
    {"addbmm", addbmm},
    {"linalg_vecdot", vecdot},
    {"cross linalg_cross", cross},
    {"linalg_multi_dot chain_matmul", chain},
    {"matrix_power linalg_matrix_power", matrix_power},
    {"inverse linalg_inv linalg_inv_ex pinverse linalg_pinv svd linalg_svd _linalg_svd linalg_svdvals qr linalg_qr "
     "cholesky linalg_cholesky linalg_cholesky_ex cholesky_solve cholesky_inverse linalg_eig linalg_eigvals "
     "linalg_eigh _linalg_eigh linalg_eigvalsh linalg_lu linalg_lu_factor linalg_lu_factor_ex linalg_lu_solve "
     "linalg_solve linalg_solve_ex _linalg_solve_ex linalg_solve_triangular triangular_solve linalg_lstsq det "
     "linalg_det _linalg_det logdet slogdet linalg_slogdet _linalg_slogdet linalg_matrix_rank",
     factorization, Importer::refused},
};

}  // namespace
}  // namespace ptec::inline importing

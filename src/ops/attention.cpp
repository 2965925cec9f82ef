#include "ops/attention.h"

#include <algorithm>

#include "ir/define_op.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// How many heads of queries share each head of `shared`. Plain broadcasting counts as 1.
int64_t group_size(const Type& queries, const Type& shared) {
  if (queries.rank() < 3 || shared.rank() < 3) return 1;
  const Size &heads = queries.size(-3), &fewer = shared.size(-3);
  return heads.is_static() && fewer.is_static() && fewer.value() > 1 && heads.value() % fewer.value() == 0
             ? heads.value() / fewer.value()
             : 1;
}

// A mask as what to add to the scores, and 1 or 0 for whether each query sees any key. A query that sees none gets a
// row of zeros, as softmax would turn -inf into NaN. It is all arithmetic on the mask, which delegates can do, and
// which folds away if the mask is constant.
struct Guarded {
  Value additive, sees_any;
};
Guarded guard(Value mask, DType dtype) {
  const bool flags = mask.dtype() == DType::boolean;
  // Less the lowest float, -inf is the only number that stays negative.
  const Value visible = flags ? cast(mask, dtype) : clamp(mask - lowest(dtype), -1, 0) + 1;
  const Value sees_any = clamp(sum(visible, {-1}), -INFINITY, 1);
  // Dividing by zero makes -inf without a select.
  if (flags) return {1 - 1 / maximum(visible, 1 - sees_any), sees_any};
  return {maximum(mask, sees_any / (1 - sees_any) * -1), sees_any};
}

// For hardware that has selects but no infinities.
Guarded finite_guard(Value mask, DType dtype, double hidden) {
  const bool flags = mask.dtype() == DType::boolean;
  const Value zero = scalar(mask.graph(), dtype, 0);
  const Value visible = where(flags ? mask : greater(mask, mask.constant() ? -INFINITY : 2 * hidden), 1, zero);
  return {flags ? where(mask, zero, hidden) : clamp(mask, hidden, INFINITY), reduce(Reduce::max, visible, {-1})};
}

}  // namespace

const OpInfo Attention::info = define_op<Attention>("attention");

void Attention::fields(Fields& f) {
  f("scale", scale);
  f("causal", causal);
}

Type Attention::infer(const Types& in) const {
  expect_inputs(in, 3, 4, 3);
  const Type& queries = in[0];
  expect_float(queries);
  require(group_size(queries, in[1]) == group_size(queries, in[2]), "keys {} and values {} differ in heads", in[1],
          in[2]);
  const auto repeated = [&](const Type& x) {
    return group_size(queries, x) == 1 ? x : x.with_size(-3, queries.size(-3));
  };
  Type scores = MatMul{true}.infer({queries, repeated(in[1])});
  if (in.size() == 4) {
    require(in[3].rank() >= 2 && (in[3].dtype == DType::boolean || in[3].dtype == queries.dtype),
            "{} cannot be a mask for {}", in[3], queries);
    scores.shape = broadcast(scores.shape, in[3].shape);
  }
  return MatMul{}.infer({scores, repeated(in[2])});
}

Tensor Attention::run(const Frame& f) const {
  Tensor out = f.allocate();
  if (out.count() == 0) return out;
  const int64_t rank = out.rank(), depth = f.in[0].size(-1), keys = f.in[1].size(-2), width = out.size(-1);
  std::vector<std::vector<double>> data;
  std::vector<Ints> strides;
  for (const Tensor& x : f.in) {
    data.push_back(x.values<double>());
    strides.push_back(broadcast_strides(x.sizes(), rank));
  }
  std::vector<double> results(out.count()), weights(keys);
  double* result = results.data();
  Ints query(rank - 1);
  do {
    const auto row = [&](int input) { return data[input].data() + offset_of(query, strides[input]); };
    const auto matrix = [&](int input) {
      Ints head(query.begin(), query.end() - 1);
      if (f.in[input].rank() >= 3) head.back() /= out.size(-3) / f.in[input].size(-3);
      return data[input].data() + offset_of(head, strides[input]);
    };
    const double *key_rows = matrix(1), *value_rows = matrix(2);
    double top = -INFINITY, total = 0;
    for (int64_t key = 0; key < keys; ++key) {
      double score = dot(row(0), key_rows + key * depth, depth) * scale;
      if (f.in.size() == 4) {
        const double mask = row(3)[key * strides[3].back()];
        score += f.in[3].dtype() != DType::boolean ? mask : mask != 0 ? 0 : -INFINITY;
      }
      weights[key] = causal && key > query.back() ? -INFINITY : score;
      if (!(weights[key] <= top)) top = weights[key];
    }
    for (double& weight : weights) total += weight = std::exp(weight - top);
    for (int64_t key = 0; key < keys && top != -INFINITY; ++key)
      for (int64_t k = 0; k < width; ++k) result[k] += weights[key] / total * value_rows[key * width + k];
    result += width;
  } while (next_index(query, out.sizes()));
  return out.assign(results);
}

Value Attention::pieces(const Values& in, double hidden) const {
  Value queries = in[0], keys = in[1], values = in[2], mask = in.size() == 4 ? in[3] : Value(), sees_any;
  Graph& graph = queries.graph();
  const int64_t group = group_size(queries.type(), keys.type());
  if (group > 1) {
    // Broadcasting over an axis for the group saves repeating keys and values.
    const Shape heads{keys.size(-3), group};
    queries = unflatten(queries, -3, heads);
    keys = unsqueeze(keys, -3);
    values = unsqueeze(values, -3);
    if (mask && mask.rank() > 2) mask = mask.size(-3) == 1 ? unsqueeze(mask, -3) : unflatten(mask, -3, heads);
  }
  Value scores = add_op(MatMul{true}, {queries * scale, keys});
  if (causal) {
    const Value past = less_equal(iota(graph, keys.size(-2)), unsqueeze(iota(graph, queries.size(-2)), 1));
    // Alone, this mask needs no guard: every query sees the first key.
    if (!mask)
      scores = scores + where(past, scalar(scores, 0), hidden);
    else
      mask = mask.dtype() == DType::boolean ? mask & past : where(past, mask, -INFINITY);
  }
  if (mask) {
    const Guarded guarded =
        std::isinf(hidden) ? guard(mask, scores.dtype()) : finite_guard(mask, scores.dtype(), hidden);
    scores = scores + guarded.additive;
    sees_any = guarded.sees_any;
  }
  Value out = matmul(softmax(scores, -1), values);
  if (sees_any) out = out * sees_any;
  return group > 1 ? flatten(out, -4, -3) : out;
}

}  // namespace ptec

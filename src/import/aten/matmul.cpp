// Matrix products and attention.
#include "ops/matmul.h"

#include <cmath>

#include "import/call.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

Value linear_layer(Call& c) {
  const Value x = c.tensor("input"), weight = c.tensor("weight"), bias = c.optional("bias");
  if (weight.rank() == 2 && (!bias || bias.shape() == Shape{weight.size(0)})) return linear(x, weight, bias);
  const Value y = matmul(x, weight.rank() == 2 ? transpose(weight, 0, 1) : weight);
  return bias ? y + bias : y;
}

// beta * self + alpha * product. With a beta of 0, NaNs in self do not show.
Value accumulated(Call& c, Value product) {
  product = product * c.tensor("alpha", c.dtype(), 1);
  const Value start = c.self();
  return c.real("beta", 1) == 0 ? product : product + start * c.tensor("beta", c.dtype(), 1);
}

Value attention(Call& c) {
  if (c.real("dropout_p", 0) > 0) throw training_mode_error();
  c.ignore({"enable_gqa"});
  Values inputs{c.tensor("query"), c.tensor("key"), c.tensor("value")};
  if (const Value mask = c.optional("attn_mask"))
    inputs.push_back(with_rank(mask.dtype() == DType::boolean ? mask : cast(mask, c.dtype()), 2));
  Attention op{.causal = c.flag("is_causal", false)};
  if (c.is_literal("scale"))
    op.scale = c.real("scale");
  else if (c.has("scale"))
    inputs[0] = inputs[0] * c.tensor("scale", c.dtype());
  else
    op.scale = 1 / std::sqrt(inputs[0].size(-1).value());
  return add_op(op, inputs);
}

const Importers rows{
    {"linear", linear_layer},
    {"matmul linalg_matmul", [](Call& c) { return matmul(c.self(), c.tensor("other")); }},
    {"mm bmm", [](Call& c) { return matmul(c.self(), c.tensor("mat2")); }},
    {"addmm", [](Call& c) { return accumulated(c, matmul(c.tensor("mat1"), c.tensor("mat2"))); }},
    {"baddbmm", [](Call& c) { return accumulated(c, matmul(c.tensor("batch1"), c.tensor("batch2"))); }},
    {"scaled_dot_product_attention", attention},
};

}  // namespace
}  // namespace ptec

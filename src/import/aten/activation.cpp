// Activations, softmax and dropout.
#include "import/call.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec {
namespace {

Value gelu(Call& c) {
  return unary(c.text("approximate", "none") == "tanh" ? Unary::gelu_tanh : Unary::gelu, c.self());
}

Value prelu(Call& c) {
  const Value x = c.self(), slope = c.tensor("weight");
  return binary(Binary::prelu, x, x.rank() < 2 ? reshape(slope, {}) : along(slope, 1, x.rank()));
}

Value softmax_of(Call& c) {
  const Value x = c.tensor("self", c.dtype());
  c.ignore({"half_to_float"});
  return reshape(softmax(with_rank(x, 1), c.axis("dim", x.rank()), c.name().ends_with("log_softmax")), x.shape());
}

Value dropout(Call& c) {
  const bool drops = c.real("p") > 0;
  if (c.flag("train", true) && drops) throw training_mode_error();
  return c.self();
}

const Importers rows{
    {"relu", [](Call& c) { return relu(c.self()); }},
    {"relu6", [](Call& c) { return clamp(c.self(), 0, 6); }},
    {"hardtanh", [](Call& c) { return clamp(c.self(), c.real("min_val", -1), c.real("max_val", 1)); }},
    {"gelu", gelu},
    {"elu",
     [](Call& c) {
       const Value x = c.self(), scaled = binary(Binary::prelu, x, c.real("input_scale", 1));
       return add_op(Elu{c.real("alpha", 1)}, {scaled}) * c.real("scale", 1);
     }},
    {"leaky_relu", [](Call& c) { return binary(Binary::prelu, c.self(), c.real("negative_slope", 0.01)); }},
    {"prelu", prelu},
    {"softmax _softmax special_softmax log_softmax _log_softmax special_log_softmax", softmax_of},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout, Importer::view},
};

}  // namespace
}  // namespace ptec

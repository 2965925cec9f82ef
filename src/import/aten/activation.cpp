// Activations, softmax and dropout.
#include "import/aten/formulas.h"

namespace ptec::inline importing {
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

// A row that is all -inf gives zeros.
Value safe_softmax(Call& c) {
  const Value x = c.tensor("self", c.dtype());
  return where(any_along(not_equal(x, -INFINITY), c.axes("dim", x.rank())), softmax_of(c), 0);
}

Value elu(Value x, double alpha, double input_scale) {
  if (input_scale < 0) return where(greater(x, 0), x, unary(Unary::expm1, x * input_scale) * alpha);
  return add_op(Elu{alpha}, {binary(Binary::prelu, x, input_scale)});
}

Value softplus(Call& c) {
  const double beta = c.real("beta", 1);
  const Value x = floats(c), scaled = x * beta;
  return where(greater(scaled, c.real("threshold", 20)), x, (relu(scaled) + log1p(exp(-abs(scaled)))) / beta);
}

// tanh(log(1 + e)) = n / (n + 2), where n = e * (e + 2). With e as p / q, neither above 1, nothing grows.
Value mish(Call& c) {
  const Value x = floats(c), p = exp(minimum(x, 0)), q = exp(-relu(x)), n = p * (p + q * 2);
  return x * (n / (n + q * q * 2));
}

Value gated(Call& c) {
  const Value x = c.self();
  const int64_t axis = c.axis("dim", x.rank(), -1);
  const Size half = x.size(axis) / 2;
  return slice(x, axis, 0, half) * sigmoid(slice(x, axis, half, half));
}

Value rrelu(Call& c) {
  if (c.flag("training", false)) throw training_mode_error();
  c.ignore({"noise"});
  return binary(Binary::prelu, c.self(), (c.real("lower", 1.0 / 8) + c.real("upper", 1.0 / 3)) / 2);
}

Value dropout(Call& c) {
  const bool drops = c.real("p") > 0;
  if (c.flag("train", true) && drops) throw training_mode_error();
  return c.self();
}

const Importers activation_importers{
    {"relu", [](Call& c) { return relu(c.self()); }},
    {"relu6", [](Call& c) { return clamp(c.self(), 0, 6); }},
    {"hardtanh", [](Call& c) { return clamp(c.self(), c.real("min_val", -1), c.real("max_val", 1)); }},
    {"gelu", gelu},
    {"elu", [](Call& c) { return elu(c.self(), c.real("alpha", 1), c.real("input_scale", 1)) * c.real("scale", 1); }},
    {"celu", [](Call& c) { return elu(c.self(), c.real("alpha", 1), 1 / c.real("alpha", 1)); }},
    {"selu", [](Call& c) { return elu(c.self(), 1.6732632423543772, 1) * 1.0507009873554805; }},
    {"softplus", softplus},
    {"mish", mish},
    {"glu", gated},
    {"log_sigmoid log_sigmoid_forward", [](Call& c) { return log_sigmoid(floats(c)); }},
    {"hardshrink", [](Call& c) { return where(less_equal(abs(c.self()), c.real("lambd", 0.5)), 0, c.self()); }},
    {"softshrink", [](Call& c) { return c.self() - clamp(c.self(), -c.real("lambd", 0.5), c.real("lambd", 0.5)); }},
    {"threshold",
     [](Call& c) {
       return where(less_equal(c.self(), c.tensor("threshold", c.dtype())), c.tensor("value", c.dtype()), c.self());
     }},
    {"rrelu rrelu_with_noise", rrelu},
    {"rrelu_with_noise_functional", [](Call& c) { return Values{rrelu(c), c.tensor("noise")}; }},
    {"_prelu_kernel", [](Call& c) { return binary(Binary::prelu, c.self(), c.tensor("weight")); }},
    {"_safe_softmax", safe_softmax},
    {"native_dropout",
     [](Call& c) { return Values{dropout(c), full(c.graph(), c.self().type().with(DType::boolean), 1)}; }},
    {"leaky_relu", [](Call& c) { return binary(Binary::prelu, c.self(), c.real("negative_slope", 0.01)); }},
    {"prelu", prelu},
    {"softmax _softmax special_softmax log_softmax _log_softmax special_log_softmax", softmax_of},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout, Importer::view},
};

}  // namespace
}  // namespace ptec::inline importing

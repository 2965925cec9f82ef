// Normalization layers.
#include "ops/norm.h"

#include <cfloat>

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// The mean and the reciprocal of the deviation. Few models read them, and then they are dropped.
Values statistics(Value x, const Ints& axes, double epsilon, bool keep) {
  x = widen(x);
  const Value centered = x - mean(x, axes);
  return {mean(x, axes, keep), unary(Unary::rsqrt, mean(centered * centered, axes, keep) + epsilon)};
}

Value with_channel_gains(Call& c, Value x) {
  if (c.has("weight")) x = x * along(c.tensor("weight", x.dtype()), 1, x.rank());
  return c.has("bias") ? x + along(c.tensor("bias", x.dtype()), 1, x.rank()) : x;
}

// One multiplier and one addend for each channel, which passes fold into the layer before.
Value by_running_statistics(Call& c) {
  const Value x = c.tensor("input");
  const DType real = c.math_dtype();
  const Value scale = c.tensor("weight", real, 1) / sqrt(c.tensor("running_var", real) + c.real("eps"));
  const Value shift = c.tensor("bias", real, 0) - c.tensor("running_mean", real) * scale;
  return x * along(cast(scale, x.dtype()), 1, x.rank()) + along(cast(shift, x.dtype()), 1, x.rank());
}

// A layer that keeps no running statistics measures its input in eval mode too. One that keeps them would update them.
bool measures_input(Call& c, bool asked) {
  c.ignore({"momentum", "cudnn_enabled"});
  if (asked && (c.has("running_mean") || c.has("running_var"))) throw training_mode_error();
  return asked;
}

Values batch_norm(Call& c) {
  if (!measures_input(c, c.flag("training", c.name().starts_with("_batch_norm_with_update")))) {
    // On the CPU, the statistics that it saves for training are empty.
    Values results{by_running_statistics(c)};
    for (size_t k = 1; k < c.result_names().size(); ++k)
      results.push_back(c.result(k).count() == 0 ? full(c.graph(), c.result(k), 0) : Value());
    return results;
  }
  const Norm op{true, c.real("eps")};
  const Value x = transpose(widen(c.tensor("input")), 0, 1);
  const Values measured = statistics(x, range(1, x.rank()), op.epsilon, false);
  return {with_channel_gains(c, transpose(normalize(op, x, x.rank() - 1), 0, 1)), measured[0], measured[1]};
}

Value instance_norm(Call& c) {
  if (!measures_input(c, c.flag("use_input_stats"))) return by_running_statistics(c);
  const Value x = widen(c.tensor("input"));
  return with_channel_gains(c, normalize({true, c.real("eps")}, x, x.rank() - 2));
}

Values group_norm(Call& c) {
  c.ignore({"cudnn_enabled", "N", "C", "HxW"});
  const Norm op{true, c.real("eps", 1e-5)};
  const Value x = widen(c.tensor("input"));
  const int64_t groups = c.integer(c.name() == "group_norm" ? "num_groups" : "group");
  require(groups > 0, "it has no groups");
  const Value rows = reshape(x, {x.size(0), groups, x.size(1) / groups * product(x.shape(), 2)});
  const Values measured = statistics(rows, {2}, op.epsilon, false);
  return {with_channel_gains(c, reshape(normalize(op, rows, 1), x.shape())), measured[0], measured[1]};
}

Values layer_norm(Call& c) {
  c.ignore({"cudnn_enable"});
  const Norm op{true, c.real("eps", 1e-5)};
  const Value x = c.tensor("input");
  const int64_t axes = std::ssize(c.sizes("normalized_shape"));
  Values results = c.name() == "layer_norm" ? Values{} : statistics(x, range(-axes, 0), op.epsilon, true);
  results.insert(results.begin(), normalize(op, x, axes, c.optional("weight"), c.optional("bias")));
  return results;
}

Values rms_norm(Call& c) {
  const Norm op{false, c.real("eps", c.math_dtype() == DType::f64 ? DBL_EPSILON : FLT_EPSILON)};
  const Value x = c.tensor("input");
  const int64_t axes = std::ssize(c.sizes("normalized_shape"));
  Values results{normalize(op, x, axes, c.optional("weight"))};
  if (c.name() != "rms_norm")
    results.push_back(unary(Unary::rsqrt, mean(widen(x) * widen(x), range(-axes, 0)) + op.epsilon));
  return results;
}

// Here a `dim` of -1 means the whole tensor.
Value norm_except(Call& c) {
  const Value v = widen(c.self());
  const double power = c.real("pow", 2);
  Ints axes = range(0, v.rank());
  const bool whole = c.integer("dim", 0) == -1;
  if (!whole) std::erase(axes, c.axis("dim", v.rank(), 0));
  if (power == 2) return sqrt(sum(v * v, axes, !whole));
  require(power != 0, "a power of 0 is not supported");
  return binary(Binary::pow, sum(binary(Binary::pow, abs(v), power), axes, !whole), 1 / power);
}

Values weight_norm(Call& c) {
  const Value norm = norm_except(c);
  return {widen(c.self()) * (c.tensor("g", norm.dtype()) / norm), norm};
}

const Importers norm_importers{
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
     "_native_batch_norm_legit_functional _batch_norm_no_update _batch_norm_with_update "
     "_batch_norm_with_update_functional _batch_norm_impl_index",
     batch_norm},
    {"instance_norm", instance_norm},
    {"group_norm native_group_norm", group_norm},
    {"layer_norm native_layer_norm", layer_norm},
    {"rms_norm _fused_rms_norm", rms_norm},
    {"norm_except_dim", norm_except},
    {"_weight_norm _weight_norm_interface", weight_norm},
};

}  // namespace
}  // namespace ptec::inline importing

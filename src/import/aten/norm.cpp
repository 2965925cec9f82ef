// Normalization layers.
#include "ops/norm.h"

#include "import/call.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// One multiplier and one addend for each channel, which passes fold into the layer before.
Value batch_norm(Call& c) {
  if (c.flag("training", false)) throw training_mode_error();
  c.ignore({"momentum", "cudnn_enabled"});
  const Value x = c.tensor("input");
  const DType real = c.math_dtype();
  const Value scale = c.tensor("weight", real, 1) / sqrt(c.tensor("running_var", real) + c.real("eps"));
  const Value shift = c.tensor("bias", real, 0) - c.tensor("running_mean", real) * scale;
  return x * along(cast(scale, x.dtype()), 1, x.rank()) + along(cast(shift, x.dtype()), 1, x.rank());
}

Value layer_norm(Call& c) {
  c.ignore({"cudnn_enable"});
  return normalize({true, c.real("eps", 1e-5)}, c.tensor("input"), std::ssize(c.sizes("normalized_shape")),
                   c.optional("weight"), c.optional("bias"));
}

const Importers rows{
    {"batch_norm _native_batch_norm_legit_no_training", batch_norm},
    {"layer_norm", layer_norm},
};

}  // namespace
}  // namespace ptec

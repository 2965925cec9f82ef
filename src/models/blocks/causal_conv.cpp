#include "models/blocks/blocks.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline models {

// With so few taps a sum of products is as quick as a convolution, and it stays in float when layers are quantized.
Value causal_conv(DecoderContext& decoder, const std::string& module, Value x, int64_t taps, bool biased) {
  const Size count = x.size(1);
  const int64_t channels = x.size(2).value();
  decoder.enter(module, "aten.conv1d.default");
  const Value filter = flatten(stored_weight(decoder, module + ".weight", {channels, 1, taps}), 1);
  if (taps > 1) {
    const std::string state = module + ".conv_state";
    x = concat({read_recurrent_state(decoder, state, {1, taps - 1, channels}), x}, 1);
    write_recurrent_state(decoder, state, slice(x, 1, count, taps - 1));
  }
  Value total = biased ? stored_weight(decoder, module + ".bias", {channels}) : Value();
  for (int64_t k = 0; k < taps; ++k) {
    const Value term = slice(x, 1, k, count) * select(filter, 1, k);
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace ptec::inline models

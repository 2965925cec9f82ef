#include <cmath>

#include "models/blocks/blocks.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/rotary.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

// The cosines or the sines for each position, as [1, 1, context, rotary_dim]. As a matrix, it would be
// taken for an embedding, and quantized.
Tensor rope_table(const checkpoint::Rope& rope, int64_t context, bool sines) {
  const int64_t half = std::ssize(rope.frequencies);
  limits::table.check(product(Ints{context, half}));
  Tensor table(DType::f32, {1, 1, context, 2 * half});
  for (int64_t position = 0; position < context; ++position) {
    float* row = table.data<float>() + position * 2 * half;
    for (int64_t k = 0; k < half; ++k) {
      const double angle = static_cast<float>(position) * rope.frequencies[k];  // The product is rounded to f32.
      row[k] = row[half + k] = static_cast<float>(sines ? std::sin(angle) : std::cos(angle)) * rope.attention_factor;
    }
  }
  return table;
}

}  // namespace

RopeAngles rope_angles(DecoderContext& decoder, const checkpoint::Rope& rope) {
  decoder.enter("model.rotary_emb", "aten.embedding.default");
  const auto look_up = [&](bool sines) {
    return take(constant(decoder.graph, rope_table(rope, decoder.context, sines)), 2, decoder.positions);
  };
  return {.cosines = look_up(false), .sines = look_up(true)};
}

Value apply_rope(Value x, const RopeAngles& angles) {
  const Size rotary_dim = angles.sines.size(-1), rest = x.size(-1) - rotary_dim;
  const Value rotated = add_op(Rotary{}, {slice(x, -1, 0, rotary_dim), angles.cosines, angles.sines});
  return rest == 0 ? rotated : concat({rotated, slice(x, -1, rotary_dim, rest)}, -1);
}

}  // namespace ptec::inline models

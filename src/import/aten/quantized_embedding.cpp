// The lookups in quantized tables that ExecuTorch's lowering writes.
#include "import/call.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// Packed levels are offset by half their range. Two in a byte run from its high end, and four from its low end.
Value levels_of(Value bytes, int bits) {
  if (bits == 8) return cast(bytes, DType::f32);
  Values fields;
  for (int k = 0; k < 8 / bits; ++k)
    fields.push_back(binary(Binary::bitwise_and, binary(Binary::shift_right, bytes, bits == 4 ? 4 - 4 * k : 2 * k),
                            (1 << bits) - 1));
  return cast(flatten(stack(fields, -1), -2), DType::f32) - (1 << (bits - 1));
}

Value lookup(Call& c) {
  c.ignore({"weight_quant_min", "weight_quant_max"});
  const auto rows = [&](const char* name) {
    const Value table = c.tensor(name);
    return take(table.rank() == 1 ? unsqueeze(table, 1) : table, 0, c.tensor("indices"));
  };
  const Value scales = unsqueeze(cast(rows("weight_scales"), DType::f32), -1);
  const Value levels = levels_of(rows("weight"), c.name() == "embedding_byte"   ? 8
                                                 : c.name() == "embedding_4bit" ? 4
                                                                                : 2);
  Value groups = unflatten(levels, -1, {scales.size(-2), levels.size(-1) / scales.size(-2)});
  if (c.has("weight_zero_points")) groups = groups - unsqueeze(cast(rows("weight_zero_points"), DType::f32), -1);
  return flatten(groups * scales, -2);
}

const Importers quantized_embedding_importers{
    {"quantized_decomposed.embedding_byte quantized_decomposed.embedding_4bit quantized_decomposed.embedding_2bit",
     lookup}};

}  // namespace
}  // namespace ptec::inline importing

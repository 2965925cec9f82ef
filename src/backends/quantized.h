// The steps that a quantized graph needs on its way to a backend.
#pragma once

#include "backends/backend.h"

namespace ptec::inline backends {

// Looks rows up in a quantized table's integers and scales, so that the table is not stored as floats.
bool split_quantized_lookups(Graph& graph);
// Joins each op with the dequantizes before it and the quantize after it, wherever `backend` takes the result.
// What is left runs in float between them.
bool fuse_quantized(Graph& graph, const Backend& backend);
// Encoded integers without their encoding.
Constant bare_levels(const Constant& integers);
// Two 4-bit values to a byte, each plus 8, with the even column in the low half.
Constant pack_nibbles(const Constant& matrix);
inline bool is_4_bit(const Type& type) {
  return type.dtype == DType::i8 && type.encoding->min >= -8 && type.encoding->max <= 7;
}

}  // namespace ptec::inline backends

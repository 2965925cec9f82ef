// Quantization, once it is in the types. An activation has one scale. A weight may have many, and stays a float
// constant whose recipe is Dequantize: passes and backends that care ask for quantized_source(), and for the others
// it is just a weight.
#pragma once

#include "ops/elementwise.h"

namespace ptec {

// Rounds floats to the dtype and encoding of `to`, half to even, and saturates.
struct Quantize {
  static const OpInfo info;
  Type to;
  void fields(Fields& f) { f("to", to); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

struct Dequantize {
  static const OpInfo info;
  DType to = DType::f32;
  void fields(Fields& f) { f("to", to); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
  bool keeps_rows(const Types& in) const { return in[0].encoding->block.empty(); }
};

// The same integers, with the encoding of `to`, or with none.
struct Encode {
  static const OpInfo info;
  Type to;
  void fields(Fields& f) { f("to", to); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const { return f.in[0]; }
};

// Rounds to the 256 levels that span each block of the last `axes` axes, as dynamic quantization does.
struct RoundDynamic {
  static const OpInfo info;
  int64_t axes = 1;
  void fields(Fields& f) { f("axes", axes); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

// `inner` between its dequantizes and its clamp and quantize, as one node that a backend can do in integers.
// With `dynamic`, the first input is float and passes through that RoundDynamic, and the result stays float.
struct Quantized {
  static const OpInfo info;
  Op inner = Cast{};
  Clamp limits;
  Type to;
  int64_t dynamic = 0;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

// A rank-0 type that carries an encoding.
Type encoded(DType dtype, Encoding encoding);
// The float weight that these integers stand for.
Constant dequantized(const Constant& integers, Encoding encoding, DType to = DType::f32);
// The encoded integers behind a weight, or null.
const Constant* quantized_source(const Constant& weight);
inline const Constant* quantized_source(Value x) { return x.constant() ? quantized_source(*x.constant()) : nullptr; }
// Constant::derive, except that a quantized weight stays so through a permute or reshape that its scales can follow.
Constant derive_weight(const Op& op, const Constant& weight);
// How many blocks there are along each axis.
Ints block_counts(const Type& type);

}  // namespace ptec

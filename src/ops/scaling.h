// Quantization as an export has it, with scales and zero points as operands. Those are f32, with one element for each
// block along each axis. The pass fold-quantization turns the usual cases into types; the rest is plain arithmetic.
#pragma once

#include "ir/graph.h"

namespace ptec {

struct Blocks {
  Ints size;  // Along each axis; 0 is all of it.
  int64_t min = 0, max = 0;
  bool operator==(const Blocks&) const = default;
  void fields(Fields& f);
  // The shape of the scales of `x`.
  Shape counts(const Type& x) const;
};

// (x, scales, zero points)
struct QuantizeBy {
  static const OpInfo info;
  Blocks blocks;
  DType to = DType::i8;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

struct DequantizeBy {
  static const OpInfo info;
  Blocks blocks;
  DType to = DType::f32;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

// The scales and zero points that cover x.
struct ChooseScale {
  // symmetric spreads the largest magnitude over half the levels; unclipped makes sure that both ends fit.
  enum Mapping : uint8_t { asymmetric, symmetric, unclipped };
  static const OpInfo info;
  Blocks blocks;
  Mapping mapping = asymmetric;
  double least_scale = 0;
  void fields(Fields& f);
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
  Values decompose(const Values& in) const;
};
std::string_view to_string(ChooseScale::Mapping mapping);

}  // namespace ptec

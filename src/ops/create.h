// Ops that make tensors from sizes, and sizes from tensors.
#pragma once

#include "ir/graph.h"

namespace ptec {

// 0, 1, ..., count - 1, as i64.
struct Iota {
  static const OpInfo info;
  Size count;
  void fields(Fields& f) { f("count", count); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// A size as a rank-0 i64.
struct SizeValue {
  static const OpInfo info;
  Size size;
  void fields(Fields& f) { f("size", size); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// Gives a symbol the value of a rank-0 i64, for the nodes after this one.
struct DefineSize {
  static const OpInfo info;
  Size symbol;
  void fields(Fields& f) { f("symbol", symbol); }
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
};

// f32, uniform in [0, 1) or standard normal. The numbers differ from one runtime to another.
struct Random {
  static const OpInfo info;
  Shape shape;
  bool normal = false;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

Value constant(Graph& graph, const Tensor& tensor);
// An i64 vector.
Value constant(Graph& graph, const Ints& values);
Value scalar(Graph& graph, DType dtype, double value);
// A rank-0 constant of `like`'s dtype.
inline Value scalar(Value like, double value) { return scalar(like.graph(), like.dtype(), value); }
Value full(Graph& graph, const Type& type, double value);
Value iota(Graph& graph, const Size& count);
Value size_value(Graph& graph, const Size& size, DType dtype = DType::i64);

// For the reference kernels of ops that define a symbol. Refuses a value outside its bounds.
void define_size(Session& session, const Size& symbol, int64_t value);

}  // namespace ptec

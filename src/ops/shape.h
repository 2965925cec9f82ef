// Ops that only move data. As in every ops header, the functions add a node to their operand's graph, unless there
// is nothing to do, and accept negative axes.
#pragma once

#include "ir/graph.h"

namespace ptec {

struct Reshape {
  static const OpInfo info;
  Shape shape;
  void fields(Fields& f) { f("shape", shape); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// Axis k of the result is axis order[k] of the input.
struct Permute {
  static const OpInfo info;
  Ints order;
  void fields(Fields& f) { f("order", order); }
  bool keeps_rows(const Types&) const { return !order.empty() && order[0] == 0; }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// Repeats axes of size 1. The rank stays the same.
struct Expand {
  static const OpInfo info;
  Shape shape;
  void fields(Fields& f) { f("shape", shape); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// `length` elements from `start`, `step` apart. All lie inside the input.
struct Slice {
  static const OpInfo info;
  int64_t axis = 0;
  Size start, length;
  int64_t step = 1;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

struct Concat {
  static const OpInfo info;
  int64_t axis = 0;
  void fields(Fields& f) { f("axis", axis); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// One amount for each axis, none negative.
struct Pad {
  static const OpInfo info;
  Shape before, after;
  double value = 0;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

Value reshape(Value x, const Shape& shape);
// `sizes`, with a -1 worked out so that there are as many elements as in `x`.
Shape resolve_shape(Shape sizes, Value x);
// Merges axes `first` to `last`, inclusive.
Value flatten(Value x, int64_t first = 0, int64_t last = -1);
// Splits an axis into `sizes`.
Value unflatten(Value x, int64_t axis, const Shape& sizes);
Value unsqueeze(Value x, int64_t axis);
Value squeeze(Value x, int64_t axis);
// Adds leading axes of size 1.
Value with_rank(Value x, int64_t rank);
// Lays a vector along one axis of `rank`, so that it broadcasts.
Value along(Value vector, int64_t axis, int64_t rank);

Value permute(Value x, const Ints& order);
Value transpose(Value x, int64_t a, int64_t b);
Value move_axis(Value x, int64_t from, int64_t to);
Ints inverse(const Ints& order);
// The order that moves axis 1 to the end.
Ints channels_last_order(int64_t rank);
// Whether permuting this shape moves only axes of size 1.
bool keeps_element_order(const Shape& shape, const Ints& order);

// A permute of fixed sizes, without axes of size 1, and with those that stay neighbours as one.
struct Transposition {
  Ints sizes, order;
  bool operator==(const Transposition&) const = default;
};
Transposition simplest(const Ints& sizes, const Ints& order);
// Broadcasts, adding leading axes if need be.
Value expand(Value x, const Shape& shape);
Value slice(Value x, int64_t axis, const Size& start, const Size& length, int64_t step = 1);
// One position, without the axis.
Value select(Value x, int64_t axis, const Size& index);
Value concat(const Values& parts, int64_t axis);
Value stack(const Values& parts, int64_t axis);
// A negative amount crops.
Value pad(Value x, const Shape& before, const Shape& after, double value = 0);
Value pad(Value x, int64_t axis, const Size& before, const Size& after, double value = 0);

}  // namespace ptec

// Ops that read or write at positions given by a tensor. Positions are i64, and never negative.
#pragma once

#include "ir/graph.h"

namespace ptec {

// (x, positions): whole slices of `axis`, which the positions' shape replaces.
struct Take {
  static const OpInfo info;
  int64_t axis = 0;
  void fields(Fields& f) { f("axis", axis); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

// (x, positions, slices): x with those slices of `axis` replaced, or added to. The positions are a vector.
struct Put {
  static const OpInfo info;
  int64_t axis = 0;
  bool accumulate = false;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const { return run_in_place(f, f.in[0].clone()); }
  // Writes to `target`, which holds x, and returns it.
  Tensor run_in_place(const Frame& f, Tensor target) const;
  Value decompose(const Values& in) const;
};

// (x, positions): single elements, as torch.gather. The shapes agree on every other axis.
struct Gather {
  static const OpInfo info;
  int64_t axis = 0;
  void fields(Fields& f) { f("axis", axis); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// (x, positions, elements): the reverse of Gather. Without `accumulate`, the last write to a position wins.
struct Scatter {
  static const OpInfo info;
  int64_t axis = 0;
  bool accumulate = false;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// The index of each true element, as [count, rank]. It defines the symbol `count`.
struct Nonzero {
  static const OpInfo info;
  Size count;
  void fields(Fields& f) { f("count", count); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// These take positions of any integer dtype.
Value take(Value x, int64_t axis, Value positions);
// `slices` is broadcast.
Value put(Value x, int64_t axis, Value positions, Value slices, bool accumulate = false);
// As in PyTorch, `positions` may be smaller than `x` and `elements` on any axis.
Value gather(Value x, int64_t axis, Value positions);
Value scatter(Value x, int64_t axis, Value positions, Value elements, bool accumulate = false);

Value flip(Value x, int64_t axis);
// `x` with the slice that `part` fits, from `start` in steps of `step`, replaced by it.
Value replace_slice(Value x, int64_t axis, const Size& start, int64_t step, Value part);
// Positions with the negative ones counted from `size`.
Value wrap_positions(Value positions, const Size& size);

}  // namespace ptec

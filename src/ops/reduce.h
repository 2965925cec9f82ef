// Ops that work along whole axes. Reduced axes stay, with size 1.
#pragma once

#include "ir/graph.h"

namespace ptec {

// The result has the input's dtype. On bools, max is "any" and min is "all".
struct Reduce {
  enum Fn : uint8_t { sum, mean, prod, max, min };
  static const OpInfo info;
  Fn fn = sum;
  Ints axes;  // Ascending, and at least one.
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};
std::string_view to_string(Reduce::Fn fn);

// The first position of the largest or smallest element. NaN counts as both.
struct ArgReduce {
  static const OpInfo info;
  int64_t axis = 0;
  bool largest = true;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

struct CumSum {
  static const OpInfo info;
  int64_t axis = 0;
  void fields(Fields& f) { f("axis", axis); }
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
};

// The k largest or smallest elements in order, and their positions. NaN is the largest. Ties may come in any order.
struct TopK {
  static const OpInfo info;
  int64_t axis = 0;
  Size k;
  bool largest = true;
  void fields(Fields& f);
  Types infer(const Types& in) const;
  Tensors run(const Frame& f) const;
};

struct Softmax {
  static const OpInfo info;
  int64_t axis = 0;
  bool log = false;
  void fields(Fields& f);
  Type infer(const Types& in) const;
  Tensor run(const Frame& f) const;
  Value decompose(const Values& in) const;
};

// With no axes, the result is `x`.
Value reduce(Reduce::Fn fn, Value x, Ints axes, bool keep = true);
inline Value sum(Value x, const Ints& axes, bool keep = true) { return reduce(Reduce::sum, x, axes, keep); }
inline Value mean(Value x, const Ints& axes, bool keep = true) { return reduce(Reduce::mean, x, axes, keep); }
Value arg_reduce(Value x, int64_t axis, bool largest);
Value cumsum(Value x, int64_t axis);
Values top_k(Value x, int64_t axis, const Size& k, bool largest);
Value softmax(Value x, int64_t axis, bool log = false);

}  // namespace ptec

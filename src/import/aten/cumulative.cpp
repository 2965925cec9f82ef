// Running totals and differences along an axis.
#include "import/aten/formulas.h"

namespace ptec::inline importing {
namespace {

// Applies `along_axis` as the call asks, to a tensor that may have rank 0.
Value accumulated(Call& c, Value x, Value (*along_axis)(Value, int64_t)) {
  return reshape(along_axis(with_rank(x, 1), c.axis("dim", x.rank())), x.shape());
}

Value running_product(Value x, int64_t axis) {
  return running(x, axis, 1, [](Value a, Value b) { return a * b; });
}
Value running_log_sum(Value x, int64_t axis) { return running(x, axis, -INFINITY, log_add_exp); }

Value larger(Value a, Value b) { return maximum(a, b); }
// Reverses the order of numbers, without overflow.
Value reversed(Value x) { return is_float(x.dtype()) ? -x : ~x; }

// Of equal elements, and of NaNs, the last counts.
template <bool largest>
Values running_extreme(Call& c) {
  const Value x = with_rank(c.self(), 1);
  const int64_t axis = c.axis("dim", x.rank());
  const double low = is_float(x.dtype()) ? -INFINITY : lowest(x.dtype());
  const Value best = largest ? running(x, axis, low, larger) : reversed(running(reversed(x), axis, low, larger));
  const Value records = where(equal(x, best) | is_nan(x), positions_along(x, axis), 0);
  return {as_recorded(c, best), as_recorded(c, running(records, axis, 0, larger))};
}

// fn(next, this) for each pair of neighbours.
Value pairs(Binary::Fn fn, Value x, int64_t axis) {
  const Size count = max(x.size(axis) - 1, 0);
  return binary(fn, slice(x, axis, x.size(axis) - count, count), slice(x, axis, 0, count));
}

Value differences(Call& c) {
  const int64_t axis = c.axis("dim", c.self().rank(), -1), times = c.integer("n", 1);
  limits::pieces.check(times);
  Values parts;
  for (const char* name : {"prepend", "self", "append"})
    if (c.has(name)) parts.push_back(c.tensor(name, c.dtype()));
  Value x = times == 0 ? c.self() : concat(parts, axis);
  for (int64_t k = 0; k < times && x.size(axis) != 0; ++k)
    x = pairs(x.dtype() == DType::boolean ? Binary::ne : Binary::sub, x, axis);
  return x;
}

Value trapezoids(Call& c) {
  const Value y = floats(c, "y");
  // Counted from the end, as the points broadcast.
  const int64_t axis = c.axis("dim", y.rank(), -1) - y.rank();
  Value widths = c.tensor("dx", y.dtype(), 1);
  if (c.has("x")) {
    const Value x = floats(c, "x");
    widths = pairs(Binary::sub, x.rank() == 1 ? along(x, axis + y.rank(), y.rank()) : with_rank(x, y.rank()), axis);
  }
  const Value areas = pairs(Binary::add, y, axis) * (widths * 0.5);
  return c.name() == "cumulative_trapezoid" ? cumsum(areas, axis) : sum(areas, {axis}, false);
}

const Importers cumulative_importers{
    {"cumsum", [](Call& c) { return accumulated(c, c.tensor("self", c.dtype()), cumsum); }, Importer::linear},
    {"cumprod", [](Call& c) { return accumulated(c, widen(c.tensor("self", c.dtype())), running_product); }},
    {"logcumsumexp _logcumsumexp", [](Call& c) { return accumulated(c, floats(c), running_log_sum); }},
    {"cummax", running_extreme<true>},
    {"cummin", running_extreme<false>},
    {"diff", differences, Importer::linear},
    {"trapezoid trapz cumulative_trapezoid", trapezoids},
};

}  // namespace

Value delayed(Value x, int64_t axis, const Size& distance, double fill) {
  return slice(pad(x, axis, distance, 0, fill), axis, 0, x.size(axis));
}

// Each step doubles how far back an element has looked. The runtime's sizes have 31 bits.
Value running(Value x, int64_t axis, double identity, Value (*combine)(Value, Value)) {
  const Size size = x.size(axis);
  for (int64_t reach = 1; reach < std::min<int64_t>(size.upper(), INT32_MAX); reach *= 2)
    x = combine(delayed(x, axis, size.upper() == Size::unbounded ? min(reach, size) : reach, identity), x);
  return x;
}

}  // namespace ptec::inline importing

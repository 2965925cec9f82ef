#include "ops/reduce.h"

#include <algorithm>
#include <numeric>

#include "ir/define_op.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

const Type& one_with_axis(const Types& in, int64_t axis) {
  expect_inputs(in, 1, 1);
  expect_axis(in[0], axis);
  return in[0];
}

// Calls visit(lane, its elements) for each lane of `x`.
template <class T, class Visit>
void each_lane(const Tensor& x, int64_t axis, Visit visit) {
  const Lanes lanes(x.sizes(), axis);
  std::vector<T> elements(lanes.size);
  for (int64_t lane = 0; lane < lanes.count(); ++lane) {
    x.read<T>(lanes.at(lane, 0), lanes.inner, elements);
    visit(lane, elements);
  }
}

// Replaces each lane's elements by what `update` makes of them.
template <class T, class Update>
Tensor map_lanes(const Frame& f, int64_t axis, Update update) {
  const Lanes lanes(f.in[0].sizes(), axis);
  std::vector<T> results(f.in[0].count());
  each_lane<T>(f.in[0], axis, [&](int64_t lane, std::vector<T>& elements) {
    update(elements);
    for (int64_t k = 0; k < lanes.size; ++k) results[lanes.at(lane, k)] = elements[k];
  });
  return f.allocate().assign(results);
}

template <class T>
bool beats(T a, T b, bool largest) {
  return b == b && (a != a || (largest ? a > b : a < b));
}

// `Wide` does the arithmetic: it is unsigned for integers, which wrap around.
template <class T, class Wide>
Tensor reduce_rows(const Tensor& rows, Reduce::Fn fn, const Tensor& out) {
  std::vector<T> results(rows.size(0));
  each_lane<T>(rows, 1, [&](int64_t row, const std::vector<T>& x) {
    if (fn == Reduce::max || fn == Reduce::min) {
      require(!x.empty(), "an empty axis has no {}", fn);
      results[row] = *std::ranges::min_element(x, [&](T a, T b) { return beats(a, b, fn == Reduce::max); });
    } else {
      results[row] = fn == Reduce::prod ? std::accumulate(x.begin(), x.end(), Wide{1}, std::multiplies<Wide>())
                                        : std::accumulate(x.begin(), x.end(), Wide{0}, std::plus<Wide>());
      if (fn == Reduce::mean) results[row] /= static_cast<T>(x.size());
    }
  });
  return out.assign(results);
}

template <class T>
Tensor best_positions(const Frame& f, int64_t axis, bool largest) {
  Ints positions(product(f.sizes()));
  each_lane<T>(f.in[0], axis, [&](int64_t lane, const std::vector<T>& x) {
    require(!x.empty(), "an empty axis has no extreme");
    positions[lane] = std::ranges::min_element(x, [&](T a, T b) { return beats(a, b, largest); }) - x.begin();
  });
  return f.allocate().assign(positions);
}

template <class T>
Tensors top_elements(const Frame& f, int64_t axis, bool largest) {
  const Lanes kept(f.sizes(), axis);
  require(kept.size <= f.in[0].size(axis), "it cannot take {} of {} elements", kept.size, f.in[0].size(axis));
  std::vector<T> values(product(f.sizes()));
  Ints positions(values.size());
  each_lane<T>(f.in[0], axis, [&](int64_t lane, const std::vector<T>& x) {
    Ints order = range(0, std::ssize(x));
    std::ranges::stable_sort(
        order, [&](int64_t a, int64_t b) { return largest ? beats(x[a], x[b], true) : beats(x[b], x[a], true); });
    for (int64_t k = 0; k < kept.size; ++k) values[kept.at(lane, k)] = x[positions[kept.at(lane, k)] = order[k]];
  });
  return {f.allocate(0).assign(values), f.allocate(1).assign(positions)};
}

}  // namespace

std::string_view to_string(Reduce::Fn fn) {
  constexpr std::string_view names[] = {"sum", "mean", "prod", "max", "min"};
  return names[fn];
}

const OpInfo Reduce::info = define_op<Reduce>("reduce");
void Reduce::fields(Fields& f) {
  f.choice("fn", fn, min);
  f("axes", axes);
}
Type Reduce::infer(const Types& in) const {
  require(!axes.empty() && std::ranges::adjacent_find(axes, std::greater_equal<>()) == axes.end(),
          "its axes [{}] do not ascend", join(axes));
  Type out = one_with_axis(in, axes[0]);
  if (fn == mean) expect_float(out);
  for (const int64_t axis : axes) out = out.with_size(axis, 1);
  return out;
}
Tensor Reduce::run(const Frame& f) const {
  const Tensor &x = f.in[0], out = f.allocate();
  Ints order = range(0, x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
  const Tensor rows = x.permuted(order).reshaped({out.count(), product(picked(x.sizes(), axes))});
  return is_float(x.dtype()) ? reduce_rows<double, double>(rows, fn, out)
                             : reduce_rows<int64_t, uint64_t>(rows, fn, out);
}
Value Reduce::decompose(const Values& in) const {
  Value x = in[0];
  if (axes.size() == 1) {
    if (fn == mean) return reduce(sum, x, axes) / size_value(x.graph(), x.size(axes[0]), x.dtype());
    if (fn != sum || x.dtype() == DType::f32) return {};
    // The last of the running totals, which keep every digit.
    if (x.size(axes[0]).lower() == 0) x = pad(x, axes[0], 1, 0);
    return slice(cumsum(x, axes[0]), axes[0], x.size(axes[0]) - 1, 1);
  }
  for (const int64_t axis : axes) x = reduce(fn, x, {axis});
  return x;
}

const OpInfo ArgReduce::info = define_op<ArgReduce>("arg_reduce");
void ArgReduce::fields(Fields& f) {
  f("axis", axis);
  f("largest", largest);
}
Type ArgReduce::infer(const Types& in) const { return one_with_axis(in, axis).with_size(axis, 1).with(DType::i64); }
Tensor ArgReduce::run(const Frame& f) const {
  return (is_float(f.in[0].dtype()) ? best_positions<double> : best_positions<int64_t>)(f, axis, largest);
}

const OpInfo CumSum::info = define_op<CumSum>("cumsum");
Type CumSum::infer(const Types& in) const { return one_with_axis(in, axis); }
Tensor CumSum::run(const Frame& f) const {
  if (is_float(f.out[0].dtype))
    return map_lanes<double>(f, axis, [](auto& x) { std::partial_sum(x.begin(), x.end(), x.begin()); });
  return map_lanes<int64_t>(f, axis,
                            [](auto& x) { std::partial_sum(x.begin(), x.end(), x.begin(), std::plus<uint64_t>()); });
}

const OpInfo TopK::info = define_op<TopK>("top_k");
void TopK::fields(Fields& f) {
  f("axis", axis);
  f("k", k);
  f("largest", largest);
}
Types TopK::infer(const Types& in) const {
  const Type values = one_with_axis(in, axis).with_size(axis, k);
  require(k.upper() >= 0 && (in[0].size(axis) - k).upper() >= 0, "it cannot take {} from axis {} of {}", k, axis,
          in[0]);
  return {values, values.with(DType::i64)};
}
Tensors TopK::run(const Frame& f) const {
  return (is_float(f.in[0].dtype()) ? top_elements<double> : top_elements<int64_t>)(f, axis, largest);
}

const OpInfo Softmax::info = define_op<Softmax>("softmax");
void Softmax::fields(Fields& f) {
  f("axis", axis);
  f("log", log);
}
Type Softmax::infer(const Types& in) const {
  expect_float(one_with_axis(in, axis));
  return in[0];
}
Tensor Softmax::run(const Frame& f) const {
  return map_lanes<double>(f, axis, [&](std::vector<double>& lane) {
    double top = -INFINITY, total = 0;
    for (const double x : lane) top = std::max(top, x);
    for (const double x : lane) total += std::exp(x - top);
    for (double& x : lane) x = log ? x - top - std::log(total) : std::exp(x - top) / total;
  });
}
Value Softmax::decompose(const Values& in) const {
  const Value shifted = in[0] - reduce(Reduce::max, in[0], {axis}), powers = exp(shifted), total = sum(powers, {axis});
  return log ? shifted - unary(Unary::log, total) : powers / total;
}

Value reduce(Reduce::Fn fn, Value x, Ints axes, bool keep) {
  if (axes.empty()) return x;
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank());
  std::ranges::sort(axes);
  x = add_op(Reduce{fn, axes}, {x});
  Shape shape = x.shape();
  for (size_t k = axes.size(); !keep && k-- > 0;) shape.erase(shape.begin() + axes[k]);
  return reshape(x, shape);
}

Value arg_reduce(Value x, int64_t axis, bool largest) {
  return add_op(ArgReduce{normalize_axis(axis, x.rank()), largest}, {x});
}
Value cumsum(Value x, int64_t axis) { return add_op(CumSum{normalize_axis(axis, x.rank())}, {x}); }
Value softmax(Value x, int64_t axis, bool log) { return add_op(Softmax{normalize_axis(axis, x.rank()), log}, {x}); }
Values top_k(Value x, int64_t axis, const Size& k, bool largest) {
  return x.graph().add_node(TopK{normalize_axis(axis, x.rank()), k, largest}, {x}).outputs();
}

}  // namespace ptec

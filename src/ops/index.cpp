#include "ops/index.h"

#include "ir/define_op.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// The most runs of neighbouring positions for which slicing beats a kernel that looks each one up.
constexpr size_t most_runs = 8;

void expect_indexing(const Types& in, size_t count, int64_t axis) {
  expect_inputs(in, count, count);
  expect_axis(in[0], axis);
  require(in[1].dtype == DType::i64, "positions must be i64, not {}", in[1]);
}

void expect_same_lanes(const Types& in, int64_t axis) {
  require(
      in[0].rank() == in[1].rank() && compatible(in[0].with_size(axis, 0).with(DType::i64), in[1].with_size(axis, 0)),
      "positions {} do not fit {}", in[1], in[0]);
}

Ints checked_positions(const Frame& f, int64_t axis) {
  Ints positions = f.in[1].values<int64_t>();
  for (const int64_t at : positions)
    require(at >= 0 && at < f.in[0].size(axis), "the index {} is out of range for a size of {}", at,
            f.in[0].size(axis));
  return positions;
}

template <class T>
void add_at(const Tensor& target, int64_t to, const Tensor& source, int64_t from) {
  T a, b;
  target.read<T>(to, 1, {&a, 1});
  source.read<T>(from, 1, {&b, 1});
  a += b;
  target.write<T>(to, {&a, 1});
}

// Copies or adds `count` elements.
void transfer(const Tensor& target, int64_t to, const Tensor& source, int64_t from, int64_t count, bool add = false) {
  const int width = byte_size(target.dtype());
  if (!add) std::memcpy(target.data() + to * width, source.data() + from * width, count * width);
  for (int64_t k = 0; add && k < count; ++k)
    (is_float(target.dtype()) ? add_at<double> : add_at<int64_t>)(target, to + k, source, from + k);
}

// `x`, cut down to `like` on every axis but `skipped`.
Value crop(Value x, Value like, int64_t skipped) {
  require(x.rank() == like.rank(), "positions {} do not fit {}", like.type(), x.type());
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (axis != skipped) x = slice(x, axis, 0, like.size(axis));
  return x;
}

}  // namespace

const OpInfo Take::info = define_op<Take>("take", moves_data);
Type Take::infer(const Types& in) const {
  expect_indexing(in, 2, axis);
  Shape shape = in[0].shape;
  shape.insert(shape.erase(shape.begin() + axis), in[1].shape.begin(), in[1].shape.end());
  return in[0].with(shape);
}
Tensor Take::run(const Frame& f) const {
  Tensor out = f.allocate();
  const Lanes x(f.in[0].sizes(), axis);
  const Ints positions = checked_positions(f, axis);
  for (int64_t outer = 0, to = 0; outer < x.outer; ++outer)
    for (const int64_t at : positions) transfer(out, to++ * x.inner, f.in[0], (outer * x.size + at) * x.inner, x.inner);
  return out;
}
Value Take::decompose(const Values& in) const {
  const Size& size = in[0].size(axis);
  if (!in[1].constant() || in[1].type().count() == 0 || !size.is_static()) return {};
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const int64_t at : in[1].constant()->load().values<int64_t>()) {
    if (runs.empty() || at != runs.back().first + runs.back().second) runs.emplace_back(at, 0);
    ++runs.back().second;
    if (runs.size() > most_runs || at < 0 || at >= size.value()) return {};
  }
  Values parts;
  for (const auto& [start, length] : runs) parts.push_back(slice(in[0], axis, start, length));
  return unflatten(concat(parts, axis), axis, in[1].shape());
}

const OpInfo Put::info = define_op<Put>("put");
void Put::fields(Fields& f) {
  f("axis", axis);
  f("accumulate", accumulate);
}
Type Put::infer(const Types& in) const {
  expect_indexing(in, 3, axis);
  require(in[1].rank() == 1 && compatible(in[2], in[0].with_size(axis, in[1].size(0))),
          "{} cannot be put into {} at {}", in[2], in[0], in[1]);
  return in[0];
}
Tensor Put::run_in_place(const Frame& f, Tensor target) const {
  const Lanes x(target.sizes(), axis);
  const Ints positions = checked_positions(f, axis);
  for (int64_t outer = 0, from = 0; outer < x.outer; ++outer)
    for (const int64_t at : positions)
      transfer(target, (outer * x.size + at) * x.inner, f.in[2], from++ * x.inner, x.inner, accumulate);
  return target;
}
Value Put::decompose(const Values& in) const {
  return scatter(in[0], axis, expand(along(in[1], axis, in[0].rank()), in[2].shape()), in[2], accumulate);
}

const OpInfo Gather::info = define_op<Gather>("gather", moves_data);
Type Gather::infer(const Types& in) const {
  expect_indexing(in, 2, axis);
  expect_same_lanes(in, axis);
  return in[0].with(in[1].shape);
}
Tensor Gather::run(const Frame& f) const {
  Tensor out = f.allocate();
  const Lanes x(f.in[0].sizes(), axis), y(out.sizes(), axis);
  const Ints positions = checked_positions(f, axis);
  for (int64_t lane = 0; lane < y.count(); ++lane)
    for (int64_t k = 0; k < y.size; ++k) transfer(out, y.at(lane, k), f.in[0], x.at(lane, positions[y.at(lane, k)]), 1);
  return out;
}

const OpInfo Scatter::info = define_op<Scatter>("scatter");
void Scatter::fields(Fields& f) {
  f("axis", axis);
  f("accumulate", accumulate);
}
Type Scatter::infer(const Types& in) const {
  expect_indexing(in, 3, axis);
  expect_same_lanes(in, axis);
  require(compatible(in[2], in[0].with(in[1].shape)), "{} cannot be scattered into {} at {}", in[2], in[0], in[1]);
  return in[0];
}
Tensor Scatter::run(const Frame& f) const {
  Tensor out = f.in[0].clone();
  const Lanes x(out.sizes(), axis), y(f.in[1].sizes(), axis);
  const Ints positions = checked_positions(f, axis);
  for (int64_t lane = 0; lane < y.count(); ++lane)
    for (int64_t k = 0; k < y.size; ++k)
      transfer(out, x.at(lane, positions[y.at(lane, k)]), f.in[2], y.at(lane, k), 1, accumulate);
  return out;
}

const OpInfo Nonzero::info = define_op<Nonzero>("nonzero", opaque | ordered);
Type Nonzero::infer(const Types& in) const {
  expect_inputs(in, 1, 1);
  require(in[0].dtype == DType::boolean, "it needs bools, not {}", in[0]);
  return {DType::i64, {count, in[0].rank()}};
}
Tensor Nonzero::run(const Frame& f) const {
  Ints index(f.in[0].rank()), indices;
  int64_t found = 0;
  for (const int64_t flag : f.in[0].values<int64_t>()) {
    if (flag) indices.insert(indices.end(), index.begin(), index.end());
    found += flag;
    next_index(index, f.in[0].sizes());
  }
  define_size(f.session, count, found);
  return f.allocate().assign(indices);
}

Value take(Value x, int64_t axis, Value positions) {
  return add_op(Take{normalize_axis(axis, x.rank())}, {x, cast(positions, DType::i64)});
}

Value put(Value x, int64_t axis, Value positions, Value slices, bool accumulate) {
  slices = expand(slices, x.type().with_size(axis, positions.type().count()).shape);
  return add_op(Put{normalize_axis(axis, x.rank()), accumulate}, {x, cast(flatten(positions), DType::i64), slices});
}

Value gather(Value x, int64_t axis, Value positions) {
  axis = normalize_axis(axis, x.rank());
  return add_op(Gather{axis}, {crop(x, positions, axis), cast(positions, DType::i64)});
}

Value scatter(Value x, int64_t axis, Value positions, Value elements, bool accumulate) {
  axis = normalize_axis(axis, x.rank());
  for (int64_t other = 0; other < std::min(x.rank(), positions.rank()); ++other)
    if (other != axis && x.size(other) != positions.size(other))
      return replace_slice(x, other, 0, 1,
                           scatter(slice(x, other, 0, positions.size(other)), axis, positions, elements, accumulate));
  return add_op(Scatter{axis, accumulate}, {x, cast(positions, DType::i64), crop(elements, positions, -1)});
}

Value flip(Value x, int64_t axis) {
  if (x.size(axis) == 1) return x;
  return take(x, axis, size_value(x.graph(), x.size(axis) - 1) - iota(x.graph(), x.size(axis)));
}

Value replace_slice(Value x, int64_t axis, const Size& start, int64_t step, Value part) {
  Graph& graph = x.graph();
  const Size length = part.size(axis), end = start + length;
  // A start that varies is a cursor into a cache, which a Put can update in place.
  if (step != 1 || !start.is_static())
    return put(x, axis, iota(graph, length) * size_value(graph, step) + size_value(graph, start), part);
  return concat({slice(x, axis, 0, start), part, slice(x, axis, end, x.size(axis) - end)}, axis);
}

Value wrap_positions(Value positions, const Size& size) {
  positions = cast(positions, DType::i64);
  return where(less(positions, 0), positions + size_value(positions.graph(), size), positions);
}

}  // namespace ptec

#include "ops/shape.h"

#include <algorithm>

#include "ir/define_op.h"
#include "ops/create.h"

namespace ptec {
namespace {

// One scale for the whole tensor survives any movement; blocks of them would have to move too.
const Type& movable(const Types& in) {
  expect_inputs(in, 1, 1);
  require(!in[0].encoding || in[0].encoding->block.empty(), "it cannot move {}, which has several scales", in[0]);
  return in[0];
}

void expect_sizes(const Shape& shape) {
  require(std::ranges::none_of(shape, [](const Size& size) { return size.upper() < 0; }), "[{}] has a negative size",
          join(shape));
}

// Copies `part` into `whole`, with its first element at `offset`.
void place(const Tensor& part, const Tensor& whole, int64_t offset) {
  const int width = byte_size(whole.dtype());
  copy_strided(part.data(), part.strides(), whole.data() + offset * width, whole.strides(), part.sizes(), width);
}

}  // namespace

const OpInfo Reshape::info = define_op<Reshape>("reshape", moves_data);
Type Reshape::infer(const Types& in) const {
  expect_sizes(shape);
  require(may_equal(movable(in).count(), product(shape)), "{} cannot be reshaped to [{}]", in[0], join(shape));
  return in[0].with(shape);
}
Tensor Reshape::run(const Frame& f) const { return f.in[0].reshaped(f.sizes()); }

const OpInfo Permute::info = define_op<Permute>("permute", moves_data);
Type Permute::infer(const Types& in) const {
  require(std::ranges::is_permutation(order, range(0, movable(in).rank())), "[{}] is not an order of the axes of {}",
          join(order), in[0]);
  return in[0].with(picked(in[0].shape, order));
}
Tensor Permute::run(const Frame& f) const { return f.in[0].permuted(order); }

const OpInfo Expand::info = define_op<Expand>("expand", moves_data);
Type Expand::infer(const Types& in) const {
  expect_sizes(shape);
  const auto reaches = [](const Size& from, const Size& to) { return from == 1 || may_equal(from, to); };
  require(std::ranges::equal(movable(in).shape, shape, reaches), "{} cannot be expanded to [{}]", in[0], join(shape));
  return in[0].with(shape);
}
Tensor Expand::run(const Frame& f) const {
  return f.in[0].view(f.sizes(), 0, broadcast_strides(f.in[0].sizes(), f.in[0].rank()));
}

const OpInfo Slice::info = define_op<Slice>("slice", moves_data);
void Slice::fields(Fields& f) {
  f("axis", axis);
  f("start", start);
  f("length", length);
  f("step", step);
}
Type Slice::infer(const Types& in) const {
  expect_axis(movable(in), axis);
  const bool may_fit = length.lower() == 0 || (in[0].size(axis) - start - (length - 1) * step).upper() > 0;
  require(step > 0 && start.upper() >= 0 && length.upper() >= 0 && may_fit,
          "{} elements from {} in steps of {} do not fit axis {} of {}", length, start, step, axis, in[0]);
  return in[0].with_size(axis, length);
}
Tensor Slice::run(const Frame& f) const {
  const Tensor& x = f.in[0];
  require(f(length) == 0 || (f(start) >= 0 && f(start) + (f(length) - 1) * step < x.size(axis)),
          "{} elements from {} do not fit an axis of size {}", f(length), f(start), x.size(axis));
  Ints strides = x.strides();
  const int64_t offset = f(start) * strides[axis];
  strides[axis] *= step;
  return x.view(f.sizes(), offset, strides);
}
// Every step-th element is the first column of a matrix with rows of `step`.
Value Slice::decompose(const Values& in) const {
  if (step == 1 || !start.is_static() || !length.is_static() || !in[0].size(axis).is_static()) return {};
  const Value rows = pad(in[0], axis, -start, start + length * step - in[0].size(axis));
  return select(unflatten(rows, axis, {length, step}), axis + 1, 0);
}

const OpInfo Concat::info = define_op<Concat>("concat", moves_data);
Type Concat::infer(const Types& in) const {
  expect_inputs(in, 1, SIZE_MAX);
  expect_axis(movable(Types{in[0]}), axis);
  Size total;
  for (const Type& part : in) {
    require(part.rank() == in[0].rank() && compatible(part.with_size(axis, 0), in[0].with_size(axis, 0)),
            "{} and {} cannot be joined along axis {}", in[0], part, axis);
    total = total + part.size(axis);
  }
  return in[0].with_size(axis, total);
}
Tensor Concat::run(const Frame& f) const {
  Tensor out = f.allocate();
  int64_t at = 0;
  for (const Tensor& part : f.in) {
    place(part, out, at * out.strides()[axis]);
    at += part.size(axis);
  }
  return out;
}

const OpInfo Pad::info = define_op<Pad>("pad", moves_data);
void Pad::fields(Fields& f) {
  f("before", before);
  f("after", after);
  f("value", value);
}
Type Pad::infer(const Types& in) const {
  Type out = movable(in);
  require(before.size() == out.rank() && after.size() == out.rank(), "it needs an amount for each axis of {}", out);
  expect_sizes(before);
  expect_sizes(after);
  for (int64_t axis = 0; axis < out.rank(); ++axis) out.shape[axis] = before[axis] + out.shape[axis] + after[axis];
  return out;
}
Tensor Pad::run(const Frame& f) const {
  Tensor out = Tensor::of(f.out[0].dtype, {}, std::vector{value}).view(f.sizes(), 0, Ints(before.size()));
  place(f.in[0], out, offset_of(evaluate(before, f.session.sizes), out.strides()));
  return out;
}
Value Pad::decompose(const Values& in) const {
  Value x = in[0];
  if (x.type().encoding) return {};
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto border = [&](const Size& size) { return full(x.graph(), x.type().with_size(axis, size), value); };
    x = concat({border(before[axis]), x, border(after[axis])}, axis);
  }
  return x;
}

Value reshape(Value x, const Shape& shape) { return x.shape() == shape ? x : add_op(Reshape{shape}, {x}); }

Shape resolve_shape(Shape sizes, Value x) {
  if (const auto open = std::ranges::find(sizes, Size(-1)); open != sizes.end()) {
    *open = 1;
    require(product(sizes) != 0, "it cannot work out a size of an empty tensor");
    *open = x.type().count() / product(sizes);
  }
  return sizes;
}

Value flatten(Value x, int64_t first, int64_t last) {
  if (x.rank() == 0) return reshape(x, {1});
  first = normalize_axis(first, x.rank());
  last = normalize_axis(last, x.rank());
  require(first <= last, "axes {} to {} cannot be flattened", first, last);
  Shape shape = x.shape();
  shape[first] = product(shape, first, last + 1);
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshape(x, shape);
}

Value unflatten(Value x, int64_t axis, const Shape& sizes) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + normalize_axis(axis, x.rank())), sizes.begin(), sizes.end());
  return reshape(x, shape);
}

Value unsqueeze(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value squeeze(Value x, int64_t axis) { return unflatten(x, axis, {}); }

Value with_rank(Value x, int64_t rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), std::max<int64_t>(rank - x.rank(), 0), 1);
  return reshape(x, shape);
}

Value along(Value vector, int64_t axis, int64_t rank) {
  Shape shape(rank, 1);
  shape[normalize_axis(axis, rank)] = vector.type().count();
  return reshape(vector, shape);
}

Value permute(Value x, const Ints& order) { return order == range(0, x.rank()) ? x : add_op(Permute{order}, {x}); }

Value transpose(Value x, int64_t a, int64_t b) {
  Ints order = range(0, x.rank());
  std::swap(order[normalize_axis(a, x.rank())], order[normalize_axis(b, x.rank())]);
  return permute(x, order);
}

Value move_axis(Value x, int64_t from, int64_t to) {
  Ints order = range(0, x.rank());
  from = normalize_axis(from, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, x.rank()), from);
  return permute(x, order);
}

Ints inverse(const Ints& order) {
  Ints result(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) result[order[axis]] = axis;
  return result;
}

Ints channels_last_order(int64_t rank) {
  Ints order = range(0, rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Transposition simplest(const Ints& sizes, const Ints& order) {
  Ints moved = order;
  std::erase_if(moved, [&](int64_t axis) { return sizes[axis] == 1; });
  Transposition merged;
  Ints run_of(sizes.size(), -1);  // Set for the first axis of each run.
  auto previous = moved.end();
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    const auto at = std::ranges::find(moved, axis);
    if (at == moved.end()) continue;
    if (at - previous != 1) {
      run_of[axis] = std::ssize(merged.sizes);
      merged.sizes.push_back(1);
    }
    merged.sizes.back() *= sizes[axis];
    previous = at;
  }
  merged.order = picked(run_of, moved);
  std::erase(merged.order, -1);
  return merged;
}

bool keeps_element_order(const Shape& shape, const Ints& order) {
  Ints moved = order;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Value expand(Value x, const Shape& shape) {
  x = with_rank(x, std::ssize(shape));
  return x.shape() == shape ? x : add_op(Expand{shape}, {x});
}

Value slice(Value x, int64_t axis, const Size& start, const Size& length, int64_t step) {
  axis = normalize_axis(axis, x.rank());
  if (length == 1) step = 1;
  return start == 0 && step == 1 && length == x.size(axis) ? x : add_op(Slice{axis, start, length, step}, {x});
}

Value select(Value x, int64_t axis, const Size& index) { return squeeze(slice(x, axis, index, 1), axis); }

Value concat(const Values& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  axis = normalize_axis(axis, parts[0].rank());
  Values filled = parts;
  std::erase_if(filled, [&](Value part) { return part.size(axis) == 0; });
  return filled.empty() ? parts[0] : filled.size() == 1 ? filled[0] : add_op(Concat{axis}, filled);
}

Value stack(const Values& parts, int64_t axis) {
  Values raised;
  for (const Value part : parts) raised.push_back(unsqueeze(part, axis));
  return concat(raised, axis);
}

Value pad(Value x, const Shape& before, const Shape& after, double value) {
  Pad op{.value = value};
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    op.before.push_back(max(before[axis], 0));
    op.after.push_back(max(after[axis], 0));
  }
  const Shape sizes = x.shape(), none(sizes.size());
  // Cropping first moves less, and leaves the padding where a convolution can absorb it.
  Shape kept = sizes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) kept[axis] = sizes[axis] + min(before[axis], 0) + min(after[axis], 0);
  if (kept != sizes && std::ranges::all_of(kept, [](const Size& size) { return size.lower() > 0; })) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) x = slice(x, axis, max(-before[axis], 0), kept[axis]);
    return pad(x, op.before, op.after, value);
  }
  if (op.before != none || op.after != none) x = add_op(op, {x});
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (before[axis].lower() < 0 || after[axis].lower() < 0)
      x = slice(x, axis, max(-before[axis], 0), before[axis] + sizes[axis] + after[axis]);
  return x;
}

Value pad(Value x, int64_t axis, const Size& before, const Size& after, double value) {
  Shape befores(x.rank()), afters(x.rank());
  axis = normalize_axis(axis, x.rank());
  befores[axis] = before;
  afters[axis] = after;
  return pad(x, befores, afters, value);
}

}  // namespace ptec

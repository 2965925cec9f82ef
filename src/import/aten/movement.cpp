#include "import/aten/movement.h"

#include <algorithm>

#include "ops/create.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {

Size from_start(const Size& index, const Size& size) {
  if (index.lower() >= 0 || index.upper() < 0) return index.lower() >= 0 ? index : index + size;
  return index - max(min(index, 0), -1) * size;
}

Value assigned(Value x, const Shape& shape) {
  return expand(reshape(x, {x.shape().end() - std::min<int64_t>(x.rank(), std::ssize(shape)), x.shape().end()}), shape);
}

Value sliding_windows(Value x, int64_t axis, const Size& size, int64_t step) {
  require(step > 0, "its step must be positive");
  Graph& graph = x.graph();
  axis = normalize_axis(axis, x.rank());
  const Size count = (x.size(axis) - size) / step + 1;
  const Value windows =
      size == step ? unflatten(slice(x, axis, 0, count * size), axis, {count, size})
                   : take(x, axis, unsqueeze(iota(graph, count), 1) * size_value(graph, step) + iota(graph, size));
  return move_axis(windows, axis + 1, -1);
}

Value diagonal_of(Value x, int64_t offset, int64_t first, int64_t second, const Size& length) {
  Ints order = range(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return axis == first || axis == second; });
  order.insert(order.end(), {first, second});
  const Value flat = flatten(permute(x, order), -2);
  const Size step = x.size(second) + 1, start = length == 0 ? 0 : offset >= 0 ? offset : -x.size(second) * offset;
  if (step.is_static()) return slice(flat, -1, start, length, step.value());
  return take(flat, -1, iota(x.graph(), length) * size_value(x.graph(), step) + size_value(x.graph(), start));
}

Value diagonal_numbers(Graph& graph, const Size& rows, const Size& columns) {
  return iota(graph, columns) - unsqueeze(iota(graph, rows), 1);
}

Value pad_from_itself(Value x, int64_t axis, const Size& before, const Size& after, std::string_view mode) {
  const bool wraps = mode == "circular";
  require(wraps || mode == "reflect" || mode == "replicate", "the padding mode {} is not known", mode);
  const auto cropped = [&](Value whole) { return pad(whole, axis, min(before, 0), min(after, 0)); };
  if (wraps) x = cropped(x);
  const Size size = x.size(axis);
  const auto border = [&](const Size& length, bool leading) {
    if (length == 0) return slice(x, axis, 0, 0);
    if (wraps) return slice(x, axis, leading ? size - length : 0, length);
    if (mode == "reflect") return flip(slice(x, axis, leading ? 1 : size - 1 - length, length), axis);
    return expand(slice(x, axis, leading ? 0 : size - 1, 1), x.type().with_size(axis, length).shape);
  };
  const Value padded = concat({border(max(before, 0), true), x, border(max(after, 0), false)}, axis);
  return wraps ? padded : cropped(padded);
}

Value roll_axis(Value x, int64_t axis, const Size& shift) {
  if (x.type().count() == 0) return x;
  const Size size = x.size(axis), moved = shift % size;
  return concat({slice(x, axis, size - moved, moved), slice(x, axis, 0, size - moved)}, axis);
}

Value count_offsets_reached(Value offsets, const Size& count) {
  const Value none = full(offsets.graph(), {DType::i64, {count + 1}}, 0);
  return slice(cumsum(put(none, 0, offsets, scalar(none, 1), true), 0), 0, 0, count);
}

}  // namespace ptec::inline importing

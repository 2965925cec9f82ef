// Ops that move data. On quantized tensors, all of an op's operands have its result's encoding.
#include <algorithm>
#include <utility>

#include "backends/qnn/builders.h"
#include "ops/index.h"
#include "ops/shape.h"
#include "ops/shuffle.h"

namespace ptec::qnn {
namespace {

constexpr int channels_rows_depth = 1;  // The order in which PyTorch's shuffles lay a block out.

// Operand `k`, converted if it has another encoding than `result`.
int alike(Plan& p, size_t k, const Ints& sizes, int result) {
  const int x = p.in(k, sizes);
  const bool same =
      p.tensors[x].type == p.tensors[result].type && p.tensors[x].quantization == p.tensors[result].quantization;
  return same ? x : p.add("Convert", {x}, p.like(result, sizes));
}

void move(Plan& p, const char* type, const Ints& from, const Ints& to, std::vector<Parameter> parameters = {}) {
  const int result = p.out(to);
  p.add(type, {alike(p, 0, from, result)}, result, std::move(parameters));
}

void build(Plan& p, const Reshape&) {
  move(p, "Reshape", declare(p.operand().type()).sizes, declare(p.source().output().type()).sizes);
}

void build(Plan& p, const Permute& op) {
  if (op.order.size() <= natural_rank)
    return move(p, "Transpose", p.sizes(), p.result_sizes(), {list("perm", op.order)});
  auto [sizes, order] = simplest(p.sizes(), op.order);
  if (sizes.size() < 2) return build(p, Reshape());
  const int result = p.out(picked(sizes, order).size() > highest_rank ? Ints{product(sizes)} : picked(sizes, order));
  int x = alike(p, 0, declare(p.operand().type()).sizes, result);
  // Each step brings one more axis to the front, where it merges with those that are in place.
  for (size_t placed = 0; simplest(sizes, order).sizes.size() > highest_rank; ++placed) {
    Ints step = range(0, std::ssize(sizes));
    std::rotate(step.begin() + placed, step.begin() + order[placed], step.begin() + order[placed] + 1);
    if (const Transposition t = simplest(sizes, step); t.sizes.size() > 1)
      x = p.add("Transpose", {p.view(x, t.sizes)}, p.like(x, picked(t.sizes, t.order)), {list("perm", t.order)});
    sizes = picked(sizes, step);
    order = picked(inverse(step), order);
  }
  const Transposition t = simplest(sizes, order);
  const bool direct = picked(t.sizes, t.order) == p.tensors[result].sizes;
  x = p.add("Transpose", {p.view(x, t.sizes)}, direct ? result : p.like(x, picked(t.sizes, t.order)),
            {list("perm", t.order)});
  if (!direct) p.add("Reshape", {x}, result);
}

void build(Plan& p, const Expand&) {
  std::vector<Ints> shapes{p.sizes(), p.result_sizes()};
  merge_alike(shapes, [&](size_t axis) { return shapes[0][axis] == 1; });
  Ints multiples = shapes[1];
  for (size_t axis = 0; axis < multiples.size(); ++axis) multiples[axis] /= shapes[0][axis];
  move(p, "Tile", shapes[0], shapes[1], {list("multiples", multiples)});
}

void build(Plan& p, Slice op) {
  const Ints from = around(p.sizes(), op.axis);
  Ints to = from, ranges;
  to[op.axis] = op.length.value();
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    const int64_t start = axis == op.axis ? op.start.value() : 0, step = axis == op.axis ? op.step : 1;
    ranges.insert(ranges.end(), {start, start + (to[axis] - 1) * step + 1, step});
  }
  move(p, "StridedSlice", from, to, {{"ranges", Parameter::List{{std::ssize(from), 3}, ranges, Datatype::i32}}});
}

// To lengthen the last axis with one number, QNN just uses whatever lies in the spare lanes of its blocks, which is
// often another. So `make` is given the operands with their last two axes swapped.
void off_the_last_axis(Plan& p, std::vector<int> operands, int result,
                       const std::function<void(const std::vector<int>&, int)>& make) {
  const auto rows_of = [&](int tensor) {
    const Ints& sizes = p.tensors[tensor].sizes;
    return Ints{product(sizes) / sizes.back(), sizes.back()};
  };
  const auto swapped = [&](int tensor) { return p.like(tensor, picked(rows_of(tensor), {1, 0})); };
  for (int& x : operands) {
    const int rows = p.view(x, rows_of(x));
    x = p.add("Transpose", {rows}, swapped(x), {list("perm", {1, 0})});
  }
  const int columns = swapped(result);
  make(operands, columns);
  p.add("Reshape", {p.add("Transpose", {columns}, p.like(result, rows_of(result)), {list("perm", {1, 0})})}, result);
}

void build(Plan& p, const Concat& op) {
  int64_t axis = op.axis;
  const int result = p.out(around(p.result_sizes(), axis));
  std::vector<int> parts;
  for (size_t k = 0; k < p.source().inputs().size(); ++k) parts.push_back(p.in(k, around(p.sizes(k), axis = op.axis)));
  if (axis + 1 < std::ssize(p.tensors[result].sizes) || !p.source().inputs().back().constant()) {
    p.add("Concat", parts, result, {count("axis", axis)});
    return;
  }
  off_the_last_axis(p, parts, result,
                    [&](const std::vector<int>& swapped, int to) { p.add("Concat", swapped, to, {count("axis", 0)}); });
}

Parameter pad_amounts(const Ints& amounts) {
  return {"pad_amount", Parameter::List{{std::ssize(amounts) / 2, 2}, amounts}};
}

void build(Plan& p, const Pad& op) {
  require(op.value == 0, "QNN pads with zeros only");
  std::vector<Ints> shapes{p.sizes(), p.result_sizes()};
  const Ints before = fixed(op.before), after = fixed(op.after);
  Ints amounts, firsts;
  for (size_t axis = 0; axis < before.size(); ++axis)
    if (before[axis] + after[axis] > 0) firsts.push_back(before[axis]);
  merge_alike(shapes, [&](size_t axis) { return before[axis] + after[axis] > 0 ? static_cast<int>(axis) : -1; });
  for (size_t axis = 0, padded = 0; axis < shapes[0].size(); ++axis) {
    const int64_t growth = shapes[1][axis] - shapes[0][axis], first = growth > 0 ? firsts[padded++] : 0;
    amounts.insert(amounts.end(), {first, growth - first});
  }
  if (amounts.back() == 0) return move(p, "Pad", shapes[0], shapes[1], {count("scheme", 0), pad_amounts(amounts)});
  const int result = p.out(shapes[1]);
  int x = alike(p, 0, shapes[0], result);
  const Ints last{std::exchange(amounts.end()[-2], 0), std::exchange(amounts.back(), 0), 0, 0};
  shapes[1].back() = shapes[0].back();
  if (shapes[1] != shapes[0]) x = p.add("Pad", {x}, p.like(x, shapes[1]), {count("scheme", 0), pad_amounts(amounts)});
  off_the_last_axis(p, {x}, result, [&](const std::vector<int>& swapped, int to) {
    p.add("Pad", swapped, to, {count("scheme", 0), pad_amounts(last)});
  });
}

void build(Plan& p, const Shuffle& op) {
  require(op.channels_last, "QNN's images are channels-last");
  if (op.kind == Shuffle::channels)
    return move(p, "ChannelShuffle", p.sizes(), p.result_sizes(), {count("num_groups", op.factor), count("axis", 3)});
  move(p, op.kind == Shuffle::to_space ? "DepthToSpace" : "SpaceToDepth", p.sizes(), p.result_sizes(),
       {list("block_size", {op.factor, op.factor}), count("mode", channels_rows_depth)});
}

void build(Plan& p, Take op) {
  const Ints from = around(p.sizes(), op.axis);
  Ints to = from;
  to[op.axis] = product(p.sizes(1));
  const int result = p.out(to);
  p.add("Gather", {alike(p, 0, from, result), p.in(1, {to[op.axis]})}, result,
        {{"axis", static_cast<int32_t>(op.axis)}});
}

void build(Plan& p, const Gather& op) {
  int64_t axis = op.axis;
  const Ints from = around(p.sizes(), axis), to = around(p.sizes(1), axis = op.axis);
  const int result = p.out(to);
  p.add("GatherElements", {alike(p, 0, from, result), p.in(1, to)}, result, {count("axis", axis)});
}

void build(Plan& p, const Put& op) {
  const Lanes lanes(p.sizes(), op.axis);
  require(!op.accumulate, "QNN's scatter does not add");
  const int64_t rows = p.sizes(1)[0];
  int positions = p.in(1, {1, rows});
  if (lanes.outer > 1) {
    // QNN indexes leading axes only, so the slices become rows of one table.
    Ints starts = range(0, lanes.outer);
    for (int64_t& start : starts) start *= lanes.size;
    const int offsets =
        p.add(constant_operand(Constant(ptec::Tensor(DType::i32, {lanes.outer, 1}).assign(starts)), {}));
    positions = p.add("ElementWiseAdd", {positions, offsets}, p.like(positions, {lanes.outer, rows}));
  }
  const Ints table{lanes.outer * lanes.size, lanes.inner};
  const int result = p.out(table);
  p.add("ScatterNd",
        {alike(p, 0, table, result), p.view(positions, {lanes.outer * rows, 1}),
         alike(p, 2, {lanes.outer * rows, lanes.inner}, result)},
        result);
}

void build(Plan& p, const Scatter& op) {
  require(!op.accumulate, "QNN's scatter does not add");
  int64_t axis = op.axis;
  const Ints whole = around(p.sizes(), axis), part = around(p.sizes(1), axis = op.axis);
  const int result = p.out(whole);
  p.add("ScatterElements", {alike(p, 0, whole, result), p.in(1, part), alike(p, 2, part, result)}, result,
        {count("axis", axis)});
}

}  // namespace

bool plan_movement(Plan& plan, const Op& op) {
  return visit_op<Reshape, Permute, Expand, Slice, Concat, Pad, Shuffle, Take, Gather, Put, Scatter>(
      op, [&](const auto& each) { build(plan, each); });
}

}  // namespace ptec::qnn

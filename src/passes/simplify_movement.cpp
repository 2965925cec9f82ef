// Rules that drop or merge ops which only move data.
#include <algorithm>

#include "ops/conv.h"
#include "ops/index.h"
#include "ops/shape.h"
#include "passes/rules.h"

namespace ptec::inline passes {
namespace {

// How many parts, or nested slices, a rule looks through. It keeps long chains of them from taking quadratic time.
constexpr size_t max_parts = 128;

// A result with no elements needs no work, and neither does a move of one repeated number.
Values known_result(Node& node) {
  if (node.outputs().size() != 1 || node.op().has(opaque)) return {};
  const Type& type = node.output().type();
  if (type.encoding) return {};
  if (type.is_static() && type.count() == 0) return {node.graph().add(Constant(Tensor(type.dtype, fixed(type.shape))))};
  const bool rearranges = node.as<Reshape>() || node.as<Permute>() || node.as<Slice>();
  if (!rearranges || !node.input().from<Expand>() || unexpanded(node.input()).type().count() != 1) return {};
  return {expand(reshape(unexpanded(node.input()), {}), type.shape)};
}

Value merge_reshapes(const Node& node, const Reshape& op) {
  const Value x = node.input();
  if (x.from<Reshape>()) return reshape(x.producer().input(), op.shape);
  return x.shape() == op.shape ? x : Value();
}

Value merge_expands(const Node& node, const Expand& op) {
  const Value x = node.input();
  return x.from<Expand>() || x.shape() == op.shape ? expand(unexpanded(x), op.shape) : Value();
}

Value merge_permutes(const Node& node, const Permute& op) {
  const Value x = node.input();
  if (const auto* inner = x.from<Permute>()) return permute(x.producer().input(), picked(inner->order, op.order));
  if (std::ranges::is_sorted(op.order)) return x;
  // Delegates can infer only one size in a reshape.
  const bool inferable = std::ranges::count_if(x.shape(), [](const Size& size) { return !size.is_static(); }) <= 1;
  return inferable && keeps_element_order(x.shape(), op.order) ? reshape(x, node.output().shape()) : Value();
}

// permute(reshape(permute(x))) -> reshape(permute(reshape(x))), on the factors that both sides of the reshape share.
Value merge_permutes_across_reshape(const Node& node, const Permute& second) {
  const Value middle = node.input();
  if (!middle.from<Reshape>() || !used_once(middle) || middle.type().count() == 0) return {};
  const Value moved = middle.producer().input();
  if (!moved.from<Permute>() || !used_once(moved)) return {};
  Shape factors, left = moved.shape(), right = middle.shape();
  std::vector<Ints> of_left(left.size()), of_right(right.size());
  for (size_t i = 0, j = 0; i < left.size() || j < right.size();) {
    if (i < left.size() && left[i] == 1) {
      ++i;
    } else if (j < right.size() && right[j] == 1) {
      ++j;
    } else {
      if (i == left.size() || j == right.size()) return {};
      const Size factor = left[i] % right[j] == 0 ? right[j] : left[i];
      if (right[j] % factor != 0) return {};
      for (Ints* axis : {&of_left[i], &of_right[j]}) axis->push_back(std::ssize(factors));
      factors.push_back(factor);
      left[i] = left[i] / factor;
      right[j] = right[j] / factor;
    }
  }
  const auto flat = [](const std::vector<Ints>& groups) {
    Ints all;
    for (const Ints& group : groups) all.insert(all.end(), group.begin(), group.end());
    return all;
  };
  const Ints source = flat(picked(of_left, inverse(moved.from<Permute>()->order)));
  // XNNPACK and QNN stop at about this rank.
  if (source.size() > 6) return {};
  const Value split = reshape(moved.producer().input(), picked(factors, source));
  return reshape(permute(split, picked(inverse(source), flat(picked(of_right, second.order)))), node.output().shape());
}

// A slice of a slice, or of one part of a concatenation, as a slice of what is behind that.
bool look_through(Value& x, Slice& cut) {
  if (const auto* inner = x.from<Slice>(); inner && inner->axis == cut.axis) {
    cut = {.axis = cut.axis,
           .start = inner->start + cut.start * inner->step,
           .length = cut.length,
           .step = inner->step * cut.step};
    x = x.producer().input();
    return true;
  }
  if (!x.from<Concat>() || x.from<Concat>()->axis != cut.axis || x.producer().inputs().size() > max_parts) return false;
  Size start = cut.start;
  for (const Value part : x.producer().inputs()) {
    if (start.lower() >= 0 && (part.size(cut.axis) - start - (cut.length - 1) * cut.step).lower() > 0) {
      cut.start = start;
      x = part;
      return true;
    }
    start = start - part.size(cut.axis);
  }
  return false;
}

Value merge_slices(const Node& node, const Slice& op) {
  Value x = node.input();
  Slice cut = op;
  for (size_t depth = 0; look_through(x, cut); ++depth)
    if (depth == max_parts) return {};
  const bool whole = cut.start == 0 && cut.step == 1 && cut.length == x.size(cut.axis);
  return whole || x != node.input() ? slice(x, cut.axis, cut.start, cut.length, cut.step) : Value();
}

// With the next rule, this turns filling a tensor slice by slice into one concatenation.
Value slice_across_parts(const Node& node, const Slice& op) {
  const Value x = node.input();
  if (!x.from<Concat>() || x.from<Concat>()->axis != op.axis || x.producer().inputs().size() > max_parts ||
      op.step != 1 || !node.op().is_static() || x.uses().size() > 2 ||
      std::ranges::any_of(x.uses(), [](const Use& use) { return !use.node->as<Slice>(); }))
    return {};
  Values parts;
  Size start = op.start;
  for (const Value part : x.producer().inputs()) {
    const Size& size = part.size(op.axis);
    const Size first = max(start, 0), length = min(start + op.length, size) - first;
    if (!size.is_static() || part.from<Concat>()) return {};
    if (length.value() > 0) parts.push_back(slice(part, op.axis, first, length));
    start = start - size;
  }
  return concat(parts, op.axis);
}

Value merge_concats(const Node& node, const Concat& op) {
  Values parts;
  for (const Value part : node.inputs()) {
    const bool nested = part.from<Concat>() && part.from<Concat>()->axis == op.axis && used_once(part);
    if (nested && parts.size() + part.producer().inputs().size() < max_parts)
      parts.insert(parts.end(), part.producer().inputs().begin(), part.producer().inputs().end());
    else if (part.size(op.axis) != 0)
      parts.push_back(part);
  }
  return !parts.empty() && (parts.size() == 1 || parts != node.inputs()) ? concat(parts, op.axis) : Value();
}

// Taking positions that are one run is a slice.
Value take_as_slice(const Node& node, const Take& op) {
  const Constant* positions = node.input(1).constant();
  if (!positions || node.input().constant()) return {};
  const Ints at = positions->load().values<int64_t>();
  if (at.empty() || at[0] < 0 || at.back() >= node.input().size(op.axis).lower() ||
      at != range(at[0], at[0] + std::ssize(at)))
    return {};
  return reshape(slice(node.input(), op.axis, at[0], std::ssize(at)), node.output().shape());
}

Value pad_inside_conv(const Node& node, const Conv& op) {
  const Pad* zeros = node.input().from<Pad>();
  if (!zeros || zeros->value != 0 || op.transposed || !is_static(zeros->before) || !is_static(zeros->after)) return {};
  for (const int64_t axis : {int64_t{0}, op.window.channel_axis()})
    if (zeros->before[axis] != 0 || zeros->after[axis] != 0) return {};
  Conv padded = op;
  for (int64_t k = 0; k < op.window.rank(); ++k) {
    padded.window.before[k] += zeros->before[op.window.spatial_axis(k)].value();
    padded.window.after[k] += zeros->after[op.window.spatial_axis(k)].value();
  }
  Values inputs = node.inputs();
  inputs[0] = inputs[0].producer().input();
  return add_op(padded, inputs);
}

}  // namespace

std::vector<Rule> movement_rules() {
  return {known_result,
          rule(merge_reshapes),
          rule(merge_expands),
          rule(merge_permutes),
          rule(merge_permutes_across_reshape),
          rule(merge_slices),
          rule(slice_across_parts),
          rule(merge_concats),
          rule(take_as_slice),
          rule(pad_inside_conv)};
}

}  // namespace ptec::inline passes

// Greedy non-maximum suppression as a loop. Each round looks at the best few boxes that are still undecided, and keeps
// those that no better one among them overlaps. These then suppress all the undecided boxes that they overlap. So the
// work is that of comparing each kept box with those that are left, and memory is linear in the number of boxes.
#include "import/aten/formulas.h"
#include "import/torchvision/shared.h"
#include "ops/control.h"

namespace ptec::inline importing {
namespace {

// More would need fewer rounds, but each compares all pairs of these.
constexpr int64_t boxes_per_round = 32;

// torchvision compares with a double, which may lie between two floats.
double threshold_in(DType dtype, double threshold) {
  if (dtype == DType::f64) return threshold;
  const auto nearest = static_cast<float>(threshold);
  return nearest > threshold ? std::nextafter(nearest, -INFINITY) : nearest;
}

struct Boxes {
  // Each side of `corners`, which is [n, 4], lies along one axis of a matrix.
  Boxes(Value corners, int64_t axis) {
    const auto side = [&](int64_t k) { return along(slice(corners, 1, k, 1), axis, 2); };
    left = side(0);
    top = side(1);
    right = side(2);
    bottom = side(3);
  }
  Value area() const { return (right - left) * (bottom - top); }
  Value left, top, right, bottom;
};

// For each pair, whether its intersection over union is above the threshold. It rounds at the same steps as
// torchvision, so that the two agree at the threshold itself.
Value overlapping(Value rows, Value columns, double threshold) {
  const Boxes a(rows, 0), b(columns, 1);
  const Value width = relu(minimum(a.right, b.right) - maximum(a.left, b.left));
  const Value height = relu(minimum(a.bottom, b.bottom) - maximum(a.top, b.top));
  const Value shared = width * height;
  return greater(shared / (a.area() + b.area() - shared), threshold);
}

Value any_in_column(Value flags) { return reduce(Reduce::max, flags, {0}, false); }

// The next `undecided` and `kept`. All three are in the order of the scores.
Values suppression_round(Call& c, Value undecided, Value kept, Value all_boxes, double threshold) {
  Graph& body = undecided.graph();
  const Value places = some_true_positions(c, undecided), boxes = take(all_boxes, 0, places);
  const Size few = min(places.size(0), boxes_per_round);
  const Value best = slice(boxes, 0, 0, few), ranks = iota(body, few);
  const Value is_better = less(unsqueeze(ranks, 1), unsqueeze(ranks, 0));
  const Value winners = some_true_positions(c, ~any_in_column(overlapping(best, best, threshold) & is_better));
  const Value suppressed = any_in_column(overlapping(take(best, 0, winners), boxes, threshold));
  // A box with no area does not overlap itself.
  const Value remaining = put(~suppressed, 0, winners, scalar(undecided, 0));
  return {put(undecided, 0, places, remaining), put(kept, 0, take(places, 0, winners), scalar(kept, 1))};
}

Value nms(Call& c) {
  Graph& graph = c.graph();
  const Value given_boxes = c.tensor("dets"), given_scores = c.tensor("scores");
  require(given_boxes.rank() == 2 && given_boxes.size(1) == 4 && given_scores.rank() == 1 &&
              may_equal(given_boxes.size(0), given_scores.size(0)) && c.result_names().size() == 1 &&
              c.scope.meta(c.result_names()[0]).sizes.size() == 1,
          "the boxes {} do not fit the scores {}", given_boxes.type(), given_scores.type());
  keep_exact(graph, "it is a loop of lookups and comparisons, which must be exact");
  const Value boxes = widen(given_boxes), scores = widen(given_scores);
  const double threshold = threshold_in(boxes.dtype(), c.real("iou_threshold"));
  const Size& candidates = boxes.size(0);
  c.scope.state.symbols.allow_under_two(c.scope.meta(c.result_names()[0]).sizes[0]);
  const Size count = c.data_size(candidates.upper(), 0, 0);
  if (candidates == 0) return iota(graph, 0);

  // With one more box, which is decided from the start, nothing is empty even if there are no candidates.
  const auto with_spare = [&](Value x) { return concat({x, full(graph, x.type().with_size(0, 1), 0)}, 0); };
  const Value order = stable_order(with_spare(scores), 0, true);
  const Value undecided = less(order, size_value(graph, candidates));
  const Values decided = add_loop(
      {undecided, full(graph, undecided.type(), 0), take(with_spare(boxes), 0, order)},
      [](const Values& in) { return any_in_column(in[0]); },
      [&](const Values& in) { return suppression_round(c, in[0], in[1], in[2], threshold); });
  return take(order, 0, flatten(add_op(Nonzero{count}, {decided[1]})));
}

const Importers nms_importers{{"torchvision.nms", nms}};

}  // namespace
}  // namespace ptec::inline importing

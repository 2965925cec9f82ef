// Losses and distances.
#include <numbers>

#include "import/aten/formulas.h"
#include "ops/index.h"
#include "ops/matmul.h"

namespace ptec::inline importing {
namespace {

enum Reduction : uint8_t { unreduced, averaged, summed };

Value reduced_loss(Call& c, Value losses) {
  const int64_t reduction = c.integer("reduction", averaged);
  if (reduction == unreduced) return losses;
  return reduce(reduction == averaged ? Reduce::mean : Reduce::sum, losses, range(0, losses.rank()), false);
}

Value weighted_loss(Call& c, Value losses) { return reduced_loss(c, losses * c.tensor("weight", losses.dtype(), 1)); }
Value error(Call& c) { return floats(c) - floats(c, "target"); }

Value huber(Value error, double delta) {
  const Value size = abs(error), inner = minimum(size, delta);
  return inner * (size - inner * 0.5);
}

Value smooth_l1(Call& c) {
  const double beta = c.real("beta", 1);
  return reduced_loss(c, beta == 0 ? abs(error(c)) : huber(error(c), beta) / beta);
}

int64_t class_axis(Value scores) { return scores.rank() == 1 ? 0 : 1; }

// The loss and the total weight of the targets, from log-probabilities.
Values negative_log_likelihood(Call& c, Value scores, double smoothing = 0) {
  const int64_t axis = class_axis(scores);
  const Value target = reshape(c.tensor("target", DType::i64), scores.type().with_size(axis, 1).shape);
  const Value counts = not_equal(target, size_value(c.graph(), c.size("ignore_index", -100)));
  const Value classes = where(counts, target, 0);
  Value weights = cast(counts, scores.dtype());
  if (c.has("weight")) {
    weights = weights * take(floats(c, "weight"), 0, classes);
    scores = scores * along(floats(c, "weight"), axis, scores.rank());
  }
  Value losses = gather(scores, axis, classes);
  if (smoothing > 0) losses = losses * (1 - smoothing) + mean(scores, {axis}) * smoothing;
  losses = where(counts, -losses, 0);
  const int64_t reduction = c.integer("reduction", averaged);
  const Value weight = sum(weights, range(0, weights.rank()), false);
  if (reduction == unreduced) return {as_recorded(c, losses), scores.rank() == 1 ? weight : scalar(scores, 0)};
  const Value total = sum(losses, range(0, losses.rank()), false);
  return {reduction == averaged ? total / weight : total, weight};
}

Value cross_entropy(Call& c) {
  const Value x = floats(c);
  const int64_t axis = class_axis(x);
  const Value scores = softmax(x, axis, true);
  const double smoothing = c.real("label_smoothing", 0);
  if (!is_float(c.tensor("target").dtype())) return negative_log_likelihood(c, scores, smoothing)[0];
  c.ignore({"ignore_index"});
  Value shares = floats(c, "target") * (1 - smoothing) + smoothing / count_along(x, {axis});
  if (c.has("weight")) shares = shares * along(floats(c, "weight"), axis, x.rank());
  return reduced_loss(c, -sum(scores * shares, {axis}, false));
}

Value binary_cross_entropy(Call& c) {
  const Value x = floats(c), target = floats(c, "target");
  return weighted_loss(c, (target - 1) * maximum(log1p(-x), -100) - target * maximum(log(x), -100));
}

Value binary_cross_entropy_of_logits(Call& c) {
  const Value x = floats(c), target = floats(c, "target");
  Value likelihood = log_sigmoid(x);
  if (c.has("pos_weight")) likelihood = likelihood * ((floats(c, "pos_weight") - 1) * target + 1);
  return weighted_loss(c, (1 - target) * x - likelihood);
}

Value divergence(Call& c) {
  const Value x = floats(c), t = floats(c, "target");
  return reduced_loss(c, c.flag("log_target", false) ? exp(t) * (t - x) : times_unless_zero(t, log(t), t) - t * x);
}

Value poisson(Call& c) {
  const Value x = floats(c, "input"), t = floats(c, "target");
  const double eps = c.real("eps");
  const Value losses = c.flag("log_input") ? exp(x) - t * x : x - t * log(x + eps);
  if (!c.flag("full")) return reduced_loss(c, losses);
  return reduced_loss(c, losses + where(less_equal(t, 1), 0, t * log(t) - t + log(t * (2 * std::numbers::pi)) * 0.5));
}

Value hinge_embedding(Call& c) {
  const Value x = floats(c), t = floats(c, "target");
  return reduced_loss(c, where(equal(t, 1), 0, relu(c.real("margin", 1) - x)) + where(equal(t, -1), 0, x));
}

Value cosine_embedding(Call& c) {
  const Value a = floats(c, "input1"), b = floats(c, "input2"), t = floats(c, "target");
  const auto inner = [](Value x, Value y) { return sum(x * y, {-1}, false); };
  const Value cosine = inner(a, b) / sqrt((inner(a, a) + 1e-12) * (inner(b, b) + 1e-12));
  return reduced_loss(c, where(equal(t, 1), 1 - cosine, where(equal(t, -1), relu(cosine - c.real("margin", 0)), 0)));
}

Value distance(Call& c, Call::Name a, Call::Name b) {
  const Value gaps = with_rank(floats(c, a) - floats(c, b) + c.real("eps", 1e-6), 1);
  return vector_norm(gaps, c.real("p", 2), {gaps.rank() - 1}, false);
}

Value triplet_margin(Call& c) {
  Value far = distance(c, "anchor", "negative");
  if (c.flag("swap", false)) far = minimum(far, distance(c, "positive", "negative"));
  return reduced_loss(c, relu(distance(c, "anchor", "positive") - far + c.real("margin", 1)));
}

Value multi_margin(Call& c) {
  const Value x = with_rank(floats(c), 2), target = reshape(c.tensor("target"), {x.size(0), 1});
  Value terms = relu(x - gather(x, 1, target) + c.real("margin", 1));
  if (c.real("p", 1) == 2) terms = square(terms);
  if (c.has("weight")) terms = terms * take(flatten(floats(c, "weight")), 0, target);
  return as_recorded(c, reduced_loss(c, mean(where(equal(positions_along(x, 1), target), 0, terms), {1})));
}

// Each row of targets lists classes up to its first negative entry.
Values multilabel_margin(Call& c) {
  const Value x = with_rank(floats(c), 2), target = with_rank(c.tensor("target"), 2);
  const Value listed = cast(equal(cumsum(cast(less(target, 0), DType::i64), 1), 0), x.dtype()), classes = relu(target);
  const Value is_target = minimum(scatter(full(c.graph(), x.type(), 0), 1, classes, listed, true), 1);
  const Value terms = relu(1 - unsqueeze(gather(x, 1, classes), 2) + unsqueeze(x, 1));
  const Value losses = sum(terms * unsqueeze(listed, 2) * unsqueeze(1 - is_target, 1), {1, 2}) / count_along(x, {1});
  return {as_recorded(c, reduced_loss(c, losses)), reshape(is_target, c.tensor("target").shape())};
}

Value cosine_similarity(Call& c) {
  const Value a = floats(c, "x1"), b = floats(c, "x2");
  const Shape shape = broadcast(with_rank(a, 1).shape(), b.shape());
  const int64_t axis = c.axis("dim", std::ssize(shape), 1);
  const auto unit = [&](Value x) {
    x = with_rank(x, std::ssize(shape));
    x = expand(x, x.type().with_size(axis, shape[axis]).shape);
    return x / maximum(vector_norm(x, 2, {axis}), c.real("eps", 1e-8));
  };
  return sum(unit(a) * unit(b), {axis}, false);
}

Value all_distances(Call& c) {
  const Value a = floats(c, "x1"), b = floats(c, "x2");
  const double order = c.real("p", 2);
  // PyTorch's rule for when to use a matrix product, which is quicker and less exact.
  const int64_t mode = c.integer("compute_mode", c.name() == "_euclidean_dist" ? 1 : 0);
  if (order == 2 && (mode == 1 || (mode == 0 && max(a.size(-2), b.size(-2)).upper() > 25))) {
    const Value columns = transpose(b, -1, -2);
    return sqrt(relu(sum(square(a), {-1}) + transpose(sum(square(b), {-1}), -1, -2) - matmul(a, columns) * 2));
  }
  const Value gaps = unsqueeze(a, a.rank() - 1) - unsqueeze(b, b.rank() - 2);
  return vector_norm(gaps, order, {gaps.rank() - 1}, false);
}

// Counted from the end, the pairs come in groups of 1, 2, 3 ... that share their first row.
Value pair_distances(Call& c) {
  const Value x = floats(c), last = size_value(c.graph(), x.size(0) - 1, DType::f64);
  const Size count = c.result().size(0);
  const Value k = cast(size_value(c.graph(), count - 1) - iota(c.graph(), count), DType::f64);
  const Value group = floor((sqrt(k * 8 + 1) - 1) * 0.5);
  const Value gaps = take(x, 0, last - 1 - group) - take(x, 0, last - k + group * (group + 1) * 0.5);
  return vector_norm(gaps, c.real("p", 2), {1}, false);
}

Value renormed_rows(Call& c) {
  const Value x = floats(c);
  Ints others = range(0, x.rank());
  std::erase(others, c.axis("dim", x.rank()));
  const Value norms = vector_norm(x, c.real("p"), others);
  return x * where(greater(norms, c.real("maxnorm")), c.real("maxnorm") / (norms + 1e-7), 1);
}

const Importers loss_importers{
    {"mse_loss", [](Call& c) { return reduced_loss(c, square(error(c))); }},
    {"l1_loss", [](Call& c) { return reduced_loss(c, abs(error(c))); }},
    {"huber_loss", [](Call& c) { return reduced_loss(c, huber(error(c), c.real("delta", 1))); }},
    {"smooth_l1_loss", smooth_l1},
    {"nll_loss nll_loss_nd nll_loss2d nll_loss_forward nll_loss2d_forward",
     [](Call& c) { return negative_log_likelihood(c, floats(c)); }},
    {"cross_entropy_loss", cross_entropy},
    {"binary_cross_entropy", binary_cross_entropy},
    {"binary_cross_entropy_with_logits", binary_cross_entropy_of_logits},
    {"kl_div", divergence},
    {"poisson_nll_loss", poisson},
    {"soft_margin_loss", [](Call& c) { return reduced_loss(c, log1p(exp(-floats(c) * floats(c, "target")))); }},
    {"margin_ranking_loss",
     [](Call& c) {
       const Value lead = floats(c, "input1") - floats(c, "input2");
       return reduced_loss(c, relu(c.real("margin", 0) - floats(c, "target") * lead));
     }},
    {"hinge_embedding_loss", hinge_embedding},
    {"cosine_embedding_loss", cosine_embedding},
    {"triplet_margin_loss", triplet_margin},
    {"multi_margin_loss", multi_margin},
    {"multilabel_margin_loss multilabel_margin_loss_forward", multilabel_margin},
    {"cosine_similarity", cosine_similarity},
    {"pairwise_distance", [](Call& c) { return as_recorded(c, distance(c, "x1", "x2")); }},
    {"dist", [](Call& c) { return vector_norm(flatten(floats(c) - floats(c, "other")), c.real("p", 2), {0}, false); }},
    {"cdist _cdist_forward _euclidean_dist", all_distances},
    {"pdist _pdist_forward", pair_distances},
    {"renorm", renormed_rows},
};

}  // namespace
}  // namespace ptec::inline importing

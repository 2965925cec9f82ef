#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "passes/masks.h"
#include "passes/placement.h"
#include "passes/work.h"
#include "quant/npu/bounds.h"
#include "quant/npu/epsilons.h"
#include "quant/npu/model.h"

namespace ptec::inline quant {
namespace {

// fp16 has every whole number up to the first. Up to the second, it has an angle to within a sixteenth of a radian.
constexpr double largest_exact_count = 2048, largest_angle = 256;
// A layer with more multiply-adds is what the NPU is there for, and no precaution moves it.
constexpr double most_small_layer_work = 1e6;

// Places `last`, and before it the nodes that work out values for which `follows` holds.
template <class Follows>
void place_chain(Node& last, const std::string& reason, const Follows& follows) {
  std::vector<Node*> pending{&last};
  while (!pending.empty()) {
    Node& node = *pending.back();
    pending.pop_back();
    raise_placement(node, {Placement::on_cpu, reason});
    for (const Value x : node.inputs())
      if (!x.producer().inputs().empty() && x.producer().origin().placement.reason != reason && follows(x)) {
        x.producer().place({Placement::on_cpu, reason});
        pending.push_back(&x.producer());
      }
  }
}

bool is_large_layer(const Node& node) { return is_product(node) && work(node) > most_small_layer_work; }

// What a large layer gives or reads has to pass through the NPU anyway.
bool lies_after_the_layers(Value x) {
  return is_float(x.dtype()) && !is_large_layer(x.producer()) &&
         std::ranges::none_of(x.uses(), [](const Use& use) { return is_large_layer(*use.node); });
}

// A square, or a sum or filter bank of squares.
bool is_power(Value x) {
  const auto is_binary = [&](Binary::Fn fn) { return x.from<Binary>() && x.from<Binary>()->fn == fn; };
  for (int layers = 0; !x.producer().inputs().empty();) {
    const Node& node = x.producer();
    if (is_binary(Binary::pow) || (is_binary(Binary::mul) && node.input(0) == node.input(1))) return true;
    const bool sums =
        is_binary(Binary::add) || node.as<Reduce>() || node.as<Clamp>() || (is_product(node) && ++layers == 1);
    if (!sums && !node.op().has(moves_data)) return false;
    x = node.input(node.input(0).constant() ? node.inputs().size() - 1 : 0);
  }
  return false;
}

Value before_moves(Value x) {
  while (x.producer().op().has(moves_data) && x.producer().inputs().size() == 1) x = x.producer().input();
  return x;
}

bool tests_for_nan_or_infinity(const Node& node) {
  const auto* op = node.as<Binary>();
  if (!op || (op->fn != Binary::ne && op->fn != Binary::eq) || !is_float(node.input().dtype())) return false;
  if (node.input(0) == node.input(1)) return true;
  if (!std::isinf(node.input(1).uniform().value_or(0))) return false;
  // Softmax and logsumexp look for a row that is all masked, by its largest score or by each.
  Value x = before_moves(node.input());
  if (x.from<Unary>() && x.from<Unary>()->fn == Unary::abs) x = before_moves(x.producer().input());
  return !x.from<Reduce>() && std::ranges::none_of(x.uses(), [](const Use& use) { return use.node->as<Softmax>(); });
}

void place_tests_for_nan(Node& node) {
  if (!tests_for_nan_or_infinity(node)) return;
  const std::string reason = "the model tests its values for NaN or infinity, which the NPU does not keep";
  place_chain(node, reason, lies_after_the_layers);
  // They are still there in what the test's result is used on.
  for (Values flags{node.output()}; !flags.empty();) {
    const Value flag = flags.back();
    flags.pop_back();
    for (const Use& use : flag.uses()) {
      if (use.node->as<Where>()) place_chain(*use.node, reason, lies_after_the_layers);
      if (use.node->op().has(elementwise) && use.node->output().dtype() == DType::boolean)
        flags.push_back(use.node->output());
    }
  }
}

// A logarithm makes the smallest numbers matter as much as the largest.
void place_logarithms(Node& node) {
  if (!node.as<Unary>() || !node.as<Unary>()->is_logarithm()) return;
  const Value source = before_moves(node.input());
  if (source.from<Softmax>() || (source.from<Unary>() && source.from<Unary>()->fn == Unary::sigmoid))
    place_chain(node, "it takes the logarithm of probabilities, which can be too small for fp16",
                [&](Value x) { return before_moves(x) == source; });
  else if (lost_epsilon(node.input()))
    place_chain(node, "its epsilon ahead of a logarithm is too small for fp16",
                [](Value x) { return lies_after_the_layers(x) || is_power(x); });
}

// Keeping the divisor from zero would not give the 1 that they are there for.
void place_smoothed_ratios(Node& node) {
  if (!node.as<Binary>() || node.as<Binary>()->fn != Binary::div) return;
  if (!lost_epsilon(node.input(0)) || !lost_epsilon(node.input(1))) return;
  place_chain(node, "the epsilons on both sides of its division are too small for fp16",
              [](Value x) { return lost_epsilon(x) != nullptr; });
}

// The NPU's integer layers may turn a row of zeros into one of single steps, which a division by its length blows up.
void place_normalized_layers(const Node& node) {
  if (!node.as<Binary>() || node.as<Binary>()->fn != Binary::div || node.input(1).constant()) return;
  Node& layer = before_moves(node.input(0)).producer();
  if (is_layer(layer) && is_product(layer) && layer.inputs().size() == 2)
    raise_placement(layer, {Placement::in_float, "its result is normalized, and an empty row has to stay zero"});
}

class IntegerForms {
 public:
  IntegerForms(const Graph& graph, const Extents& extents)
      : bounds_(find_bounds(graph, extents)), scores_(find_scores(graph)) {}

  void place(Node& node) const {
    place_angles(node);
    place_counts(node);
    place_positions_in_floats(node);
    place_overflows(node);
    place_ids(node);
  }

 private:
  bool is_bounded_float(Value x) const { return is_float(x.dtype()) && bounds_[x.id()]; }

  void place_angles(Node& node) const {
    if (!node.as<Unary>() || !node.as<Unary>()->is_periodic()) return;
    const std::optional<Bound>& angle = bounds_[node.input().id()];
    if (angle && (angle->basis != Bound::known || angle->reach > largest_angle))
      place_chain(node, "it works out angles from positions or times, which can grow too large for fp16's digits",
                  [&](Value x) { return is_bounded_float(x); });
  }

  void place_counts(Node& node) const {
    const auto is_long_count = [&](Value x) {
      return is_bounded_float(x) &&
             (bounds_[x.id()]->basis == Bound::open || bounds_[x.id()]->reach > largest_exact_count);
    };
    const auto* op = node.as<Binary>();
    const bool needs_whole_numbers =
        (node.as<Cast>() && is_integer(node.output().dtype())) || (node.as<Unary>() && node.as<Unary>()->rounds()) ||
        (op && (op->fn == Binary::floor_div || op->fn == Binary::remainder || op->fn == Binary::fmod));
    // Against a small number, an inexact count still falls on the right side.
    const auto is_large = [&](Value x) {
      return is_long_count(x) || (x.uniform() && std::abs(*x.uniform()) >= largest_exact_count);
    };
    const bool compares_counts = op && op->compares() && std::ranges::all_of(node.inputs(), is_large);
    if ((needs_whole_numbers || compares_counts) && std::ranges::any_of(node.inputs(), is_long_count))
      place_chain(node, fmt::format("it counts in floats, and past {} fp16 skips whole numbers", largest_exact_count),
                  [&](Value x) { return is_bounded_float(x); });
  }

  static void place_positions_in_floats(Node& node) {
    if (!node.as<Cast>() || !is_float(node.input().dtype()) || !is_integer(node.output().dtype())) return;
    if (const double size = table_size(node.output()); std::isfinite(size) && size > largest_exact_count)
      place_chain(
          node, fmt::format("it picks from {} positions by a float, and fp16 has only {}", size, largest_exact_count),
          [](Value x) {
            return is_float(x.dtype()) && x.producer().op().has(moves_data | elementwise) && lies_after_the_layers(x);
          });
  }

  void place_overflows(Node& node) const {
    const auto reaches = [&](DType dtype, double limit) {
      const auto passes = [&](Value x) {
        return x.dtype() == dtype && !scores_[x.id()] && bounds_[x.id()] && bounds_[x.id()]->reach > limit;
      };
      return std::ranges::any_of(node.inputs(), passes) || std::ranges::any_of(node.outputs(), passes);
    };
    if (reaches(DType::i64, INT32_MAX))
      raise_placement(node, {Placement::on_cpu, "its integers can pass the 32 bits that the NPU's have"});
    if (reaches(DType::f32, largest_half))
      raise_placement(node, {Placement::on_cpu, fmt::format("its values can pass {}, where fp16 ends", largest_half)});
  }

  // Ids are folded into a table because they have no limit.
  void place_ids(Node& node) const {
    const auto* op = node.as<Binary>();
    const auto is_id = [&](Value x) {
      return x.dtype() == DType::i64 && bounds_[x.id()] && bounds_[x.id()]->basis != Bound::known;
    };
    if (op && (op->fn == Binary::remainder || op->fn == Binary::fmod || op->fn == Binary::bitwise_xor) &&
        is_id(node.input()))
      place_chain(node, "it works on ids that can pass the 32 bits that the NPU's integers have", is_id);
  }

  Bounds bounds_;
  std::vector<bool> scores_;
};

}  // namespace

void place_by_form(Graph& graph, const Extents& extents) {
  const IntegerForms integer_forms(graph, extents);
  for (Node* node : graph.nodes()) {
    integer_forms.place(*node);
    place_tests_for_nan(*node);
    place_logarithms(*node);
    place_smoothed_ratios(*node);
    place_normalized_layers(*node);
    for (const Body& body : node->op().bodies()) place_by_form(*body, Extents(body->value_limit()));
  }
}

}  // namespace ptec::inline quant

#include <algorithm>
#include <cmath>
#include <set>

#include "base/process.h"
#include "engine/executor.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/masks.h"
#include "passes/placement.h"
#include "passes/work.h"
#include "quant/npu/model.h"
#include "quant/npu/placing.h"
#include "quant/scales.h"

namespace ptec::inline quant {
namespace {

// How much larger than in any sample a value may turn out. What a layer gives is held in check by training, and an
// input is not. A square grows with the square.
constexpr double layer_headroom = 1.5, input_headroom = 3, square_headroom = 8, integer_headroom = 16;
// The smaller part of a concatenation must keep this many bits.
constexpr int least_bits_of_part = 5;

void extend(Extent& extent, const Tensor& data) {
  const Tensor floats = data.cast(DType::f32);
  const std::span values(floats.data<float>(), floats.count());
  if (const float largest = largest_magnitude(values); std::isfinite(largest)) {
    extent.largest = std::max<double>(extent.largest, largest);
    return;
  }
  for (const float x : values) {
    extent.has_nan |= std::isnan(x);
    extent.has_infinity |= std::isinf(x);
    if (std::isfinite(x)) extent.largest = std::max<double>(extent.largest, std::abs(x));
  }
}

// Whether it is a product of two values that vary, or a sum of such.
bool is_square(Value x) {
  while (x.from<Reduce>()) x = x.producer().input();
  const auto* op = x.from<Binary>();
  if (!op) return false;
  return op->fn == Binary::pow ||
         (op->fn == Binary::mul && std::ranges::none_of(x.producer().inputs(), &Value::constant));
}

// Why the NPU cannot hold the value, if it cannot.
std::optional<std::string> overflow(Value x, const Extent& seen) {
  if (x.dtype() == DType::i64 && seen.largest * integer_headroom > INT32_MAX)
    return fmt::format("its integers reach {:.3g}, and the NPU's have 32 bits", seen.largest);
  if (x.dtype() != DType::f32) return std::nullopt;
  const double headroom = is_square(x) ? square_headroom : x.graph().is_input(x) ? input_headroom : layer_headroom;
  if (seen.largest * headroom > largest_half)
    return fmt::format("its values reach {:.3g}, and fp16 ends at {}", seen.largest, largest_half);
  if (seen.has_nan) return "it meets NaNs, which the NPU does not keep";
  if (seen.has_infinity) return "it meets infinities, which the NPU does not keep";
  return std::nullopt;
}

// Whether it is a layer's result, scaled or not, and so no mask.
bool is_scaled_product(Value x) {
  while (x.from<Binary>() && !passes_masks(x.producer()) && x.producer().input(1).uniform()) x = x.producer().input(0);
  return is_product(x.producer());
}

// With all that meet on their way to the softmax, so that no mask among them is brought into fp16's range.
void place_scores(Value x, const std::vector<bool>& scores, const Placement& placement) {
  std::set<int> placed{x.id()};
  for (Values pending{x}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    Values neighbours = passes_masks(next.producer()) ? next.producer().inputs() : Values();
    raise_placement(next.producer(), placement);
    for (const Use& use : next.uses()) {
      raise_placement(*use.node, placement);
      if (passes_masks(*use.node)) neighbours.push_back(use.node->output());
    }
    for (const Value other : neighbours)
      if (scores[other.id()] && placed.insert(other.id()).second) pending.push_back(other);
  }
}

// A mask on the NPU lowers a score by a finite amount, which hides nothing among scores as large.
void place_large_scores(Graph& graph, const Extents& extents, const std::vector<bool>& scores) {
  const Placement placement{Placement::on_cpu, "its attention scores are too large for a mask in fp16"};
  const auto too_large = [](double score) { return score * square_headroom > -hidden_score; };
  for (Node* node : graph.nodes()) {
    if (const auto* op = node->as<Attention>()) {
      if (!too_large(extents[node->input(0).id()].largest * extents[node->input(1).id()].largest * op->scale)) continue;
      raise_placement(*node, placement);
      if (node->inputs().size() == 4 && scores[node->input(3).id()]) place_scores(node->input(3), scores, placement);
    } else if (node->outputs().size() == 1) {
      const Value x = node->output();
      if (scores[x.id()] && too_large(extents[x.id()].largest) && is_scaled_product(x))
        place_scores(x, scores, placement);
    }
  }
}

// The moves and elementwise ops after `x`, if they lead to the outputs or to rankings alone. A layer's weights would
// make up for a range.
std::optional<std::vector<Node*>> steps_to_the_end(Value x) {
  std::vector<Node*> moves;
  for (Values pending{x}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    for (const Use& use : next.uses()) {
      if (is_product(*use.node)) return std::nullopt;
      if (x.graph().is_return(*use.node) || !use.node->op().has(moves_data | elementwise) ||
          std::ranges::count(moves, use.node) > 0)
        continue;
      moves.push_back(use.node);
      pending.push_back(use.node->output());
    }
  }
  return moves;
}

void keep_uneven_parts_in_float(Node& concat, const Extents& extents, int bits) {
  double smallest = INFINITY, largest = 0;
  for (const Value part : concat.inputs()) {
    if (extents[part.id()].largest == 0) continue;
    smallest = std::min(smallest, extents[part.id()].largest);
    largest = std::max(largest, extents[part.id()].largest);
  }
  if (largest <= std::ldexp(smallest, bits - least_bits_of_part)) return;
  std::optional<std::vector<Node*>> moves = steps_to_the_end(concat.output());
  const auto is_output = [](const Node* node) {
    return std::ranges::count(node->graph().outputs(), node->output()) > 0;
  };
  if (!moves) return;
  moves->push_back(&concat);
  if (std::ranges::none_of(*moves, is_output)) return;
  const std::string reason =
      fmt::format("it joins parts that reach {:.3g} and {:.3g}, which cannot share a scale", smallest, largest);
  for (Node* node : *moves) raise_placement(*node, {Placement::in_float, reason});
}

}  // namespace

std::vector<Tensors> measure_extents(const Graph& graph, const Samples& samples, size_t count, Extents& extents) {
  extents.assign(graph.value_limit(), {});
  return run_samples(graph, samples, count, [&](Value x, const Tensor& data) {
    allow_interrupt();
    extend(extents[x.id()], data);
  });
}

void place_by_range(Graph& graph, const Extents& extents, int activation_bits) {
  // A mask need only stay far below the scores.
  const std::vector<bool> scores = find_scores(graph);
  for (const Value x : all_values(graph)) {
    const bool may_be_mask = scores[x.id()] && !extents[x.id()].has_nan;
    const std::optional<std::string> reason = may_be_mask ? std::nullopt : overflow(x, extents[x.id()]);
    if (!reason) continue;
    raise_placement(x.producer(), {Placement::on_cpu, *reason});
    for (const Use& use : x.uses()) raise_placement(*use.node, {Placement::on_cpu, *reason});
  }
  place_large_scores(graph, extents, scores);
  if (activation_bits == 0) return;
  for (Node* node : graph.nodes())
    if (node->as<Concat>() && is_float(node->output().dtype()))
      keep_uneven_parts_in_float(*node, extents, activation_bits);
}

}  // namespace ptec::inline quant

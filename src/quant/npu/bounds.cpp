#include "quant/npu/bounds.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/state.h"
#include "passes/work.h"

namespace ptec::inline quant {
namespace {

// An input that has no known limit is taken to reach this many times what it does in the samples.
constexpr double open_headroom = 16;
// An id that is multiplied is taken to reach at least this, as in a vocabulary.
constexpr double least_id = 1 << 18;
// A float input or state with no more elements may be a time, a step or a phase.
constexpr double most_scalars = 8;

std::vector<double> magnitudes(Value constant) {
  std::vector<double> values = constant.constant()->load().values<double>();
  for (double& x : values) x = std::abs(x);
  return values;
}

Bound of_binary(const Node& node, Bound a, Bound b) {
  const Bound::Basis basis = std::max(a.basis, b.basis);
  switch (node.as<Binary>()->fn) {
    case Binary::add:
    case Binary::sub: return {a.reach + b.reach, basis};
    case Binary::mul: {
      const auto [id, factor] = node.input(0).constant() ? std::pair(b, a) : std::pair(a, b);
      const bool hashes =
          node.output().dtype() == DType::i64 && id.basis != Bound::known && factor.reach * least_id > INT32_MAX;
      return {hashes ? INFINITY : a.reach * b.reach, basis};
    }
    case Binary::remainder:
    case Binary::fmod: return b;
    case Binary::div:
    case Binary::floor_div:
      return {node.input(1).constant() ? a.reach / std::ranges::min(magnitudes(node.input(1))) : a.reach, basis};
    case Binary::shift_left: return {a.reach * std::exp2(b.reach), basis};
    case Binary::pow: return {std::pow(a.reach, b.reach), basis};
    default: return {std::max(a.reach, b.reach), basis};
  }
}

class Bounder {
 public:
  Bounder(const Graph& graph, const Extents& extents) : bounds(graph.value_limit()), extents_(extents) {
    for (const Value x : graph.inputs()) bounds[x.id()] = of_source(x);
    for (const Node* node : graph.nodes())
      for (const Value y : node->outputs())
        if (!y.constant() && element_count(y) > 0) bounds[y.id()] = of_result(*node, y);
  }

  Bounds bounds;

 private:
  // Of an input, a state, or the result of an op that says nothing of it.
  std::optional<Bound> of_source(Value x) const {
    const double seen = std::max(extents_[x.id()].largest, 1.0);
    const bool is_given = x.graph().is_input(x) || x.from<ReadState>();
    if (is_float(x.dtype())) {
      const bool may_be_time = is_given && element_count(x) <= most_scalars && x.rank() <= 1;
      return may_be_time ? std::optional(Bound{seen, Bound::probable}) : std::nullopt;
    }
    // What comes from floats is no more exact than they are.
    if (!is_given && std::ranges::any_of(x.producer().inputs(), is_float, &Value::dtype)) return std::nullopt;
    if (byte_size(x.dtype()) <= 2) return Bound{highest(x.dtype())};
    if (const double size = table_size(x); std::isfinite(size)) return Bound{size};
    if (seen == 1 && element_count(x) > 1) return Bound{1, Bound::probable};
    return Bound{seen * open_headroom, Bound::open};
  }

  std::optional<Bound> of_result(const Node& node, Value y) const {
    if (y.dtype() == DType::boolean) return Bound{1};
    if (node.as<ArgReduce>() || (node.as<TopK>() && y == node.output(1)))
      return Bound{static_cast<double>(
          node.input().size(node.as<TopK>() ? node.as<TopK>()->axis : node.as<ArgReduce>()->axis).upper())};
    // That is how angles are often made.
    const bool is_outer_product = (node.as<MatMul>() || node.as<Linear>()) && node.input().size(-1) == 1;
    const bool is_plain = node.op().has(elementwise | moves_data) || node.as<Reduce>() || node.as<CumSum>();
    Values operands = node.inputs();
    if (node.as<Take>() || node.as<Gather>()) operands.resize(1);
    if (node.as<Where>()) operands.erase(operands.begin());
    const bool is_embedding =
        is_float(y.dtype()) && !node.as<Where>() && std::ranges::all_of(operands, &Value::constant);
    const auto is_bounded = [&](Value x) { return x.constant() || bounds[x.id()]; };
    if ((!is_plain && !is_outer_product) || is_embedding || operands.empty() ||
        !std::ranges::all_of(operands, is_bounded))
      return of_source(y);
    std::vector<Bound> in;
    for (const Value x : operands) in.push_back(bound_of(x, bounds).value());
    Bound result{std::ranges::max(in, {}, &Bound::reach).reach, std::ranges::max(in, {}, &Bound::basis).basis};
    if (is_outer_product) return Bound{in[0].reach * in[1].reach, result.basis};
    if (node.as<Binary>()) return of_binary(node, in[0], in[1]);
    if (const auto* op = node.as<Clamp>(); op && std::isfinite(op->max) && std::isfinite(op->min))
      return Bound{std::max(op->max, -op->min)};
    if (const auto* op = node.as<Unary>(); op && !op->rounds() && op->fn != Unary::abs && op->fn != Unary::neg)
      return of_source(y);
    if (const auto* op = node.as<CumSum>()) result.reach *= static_cast<double>(y.size(op->axis).upper());
    if (const auto* op = node.as<Reduce>(); op && op->fn == Reduce::sum)
      result.reach *= element_count(node.input()) / element_count(y);
    return result;
  }

  const Extents& extents_;
};

}  // namespace

Bounds find_bounds(const Graph& graph, const Extents& extents) { return std::move(Bounder(graph, extents).bounds); }

std::optional<Bound> bound_of(Value x, const Bounds& bounds) {
  if (!x.constant()) return bounds[x.id()];
  return Bound{element_count(x) > 0 ? std::ranges::max(magnitudes(x)) : 0};
}

double table_size(Value x) {
  double size = INFINITY;
  for (Values pending{x}; !pending.empty();) {
    const Value moved = pending.back();
    pending.pop_back();
    for (const Use& use : moved.uses()) {
      const Node& user = *use.node;
      visit_op<Take, Put, Gather, Scatter>(user, [&](const auto& op) {
        if (use.input == 1) size = std::min(size, static_cast<double>(user.input().size(op.axis).upper()));
      });
      if (user.op().has(moves_data) && user.inputs().size() == 1 &&
          element_count(user.output()) >= element_count(moved))
        pending.push_back(user.output());
    }
  }
  return size;
}

}  // namespace ptec::inline quant

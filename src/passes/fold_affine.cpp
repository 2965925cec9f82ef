// Folds a constant factor or addend for each channel, such as a batch norm, into the convolution, linear layer or
// norm before it.
#include <algorithm>

#include "ops/conv.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "passes/passes.h"
#include "passes/rules.h"

namespace ptec::inline passes {
namespace {

// Scaling a weight that others share stores it twice.
constexpr uint64_t max_duplicated_bytes = 1 << 20;
// A longer chain of reshapes and permutes is not followed, as it could overflow the stack.
constexpr int max_moves_passed = 32;

Value fold_into(Value y, Binary::Fn fn, const Constant& factors, int moves = 0) {
  const Node& layer = y.producer();
  if (!used_once(y) || factors.type().rank() > y.rank()) return {};
  // A single factor may pass through moves.
  if (fn == Binary::mul && factors.type().count() == 1 && (y.from<Reshape>() || y.from<Permute>())) {
    if (moves == max_moves_passed) return {};
    const Value folded = fold_into(layer.input(), fn, Constant::derive(Reshape{}, {factors}), moves + 1);
    return folded ? remake(layer, {folded}) : Value();
  }
  const bool has_gain = y.from<Norm>() && layer.inputs().size() > 1;
  if (!y.from<Conv>() && !y.from<Linear>() && !has_gain) return {};
  const int64_t axis = y.from<Conv>() ? y.from<Conv>()->window.channel_axis() : y.rank() - 1;
  const Value operand = with_rank(y.graph().add(factors), y.rank());
  if (operand.type().count() != operand.size(axis) || (operand.size(axis) != 1 && operand.size(axis) != y.size(axis)))
    return {};
  Values inputs = layer.inputs();
  if (inputs.size() == 3 && !inputs[2].constant()) return {};
  const Value channels = flatten(operand);
  if (fn == Binary::mul) {
    Value& weight = inputs[1];
    // An infinite factor inside the sum would meet its own negative.
    if (!std::ranges::all_of(factors.load().values<double>(), [](double factor) { return std::isfinite(factor); }))
      return {};
    if (!weight.constant() || quantized_source(weight) ||
        (!used_once(weight) && weight.type().largest_bytes() > max_duplicated_bytes))
      return {};
    weight = weight * along(channels, 0, weight.rank());
    if (inputs.size() == 3) inputs[2] = inputs[2] * channels;
  } else {
    if (y.from<Norm>() && !y.from<Norm>()->centered) return {};  // No backend's RMS norm has a shift.
    if (inputs.size() == 2) inputs.push_back(full(y.graph(), y.type().with(Shape{y.size(axis)}), 0));
    inputs[2] = binary(fn, inputs[2], channels);
  }
  y.graph().set_origin(layer);
  return remake(layer, inputs);
}

Value fold(const Node& node, const Binary& op) {
  const Value a = node.input(0), b = node.input(1);
  if (!is_float(a.dtype()) || (op.fn != Binary::add && op.fn != Binary::sub && op.fn != Binary::mul)) return {};
  if (b.constant()) return fold_into(a, op.fn, *b.constant());
  return a.constant() && op.fn != Binary::sub ? fold_into(b, op.fn, *a.constant()) : Value();
}

}  // namespace

const Pass fold_affine{
    .name = "fold-affine",
    .after = {{"make-linear", "the addend of an addmm becomes its bias here"},
              {"recompose-norms", "a factor after a norm becomes part of its gain"},
              {"share-subexpressions", "a layer whose result is used twice must be left alone"}},
    .run = [](Graph& graph) { return rewrite_and_simplify(graph, {rule(fold)}); },
};

}  // namespace ptec::inline passes

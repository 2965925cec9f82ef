// Finds RMS norms that were written out, as most language models have them.
#include "ops/elementwise.h"
#include "ops/norm.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "passes/passes.h"
#include "passes/rules.h"

namespace ptec::inline passes {
namespace {

const Node* made_by(Value x, Binary::Fn fn) {
  return x.from<Binary>() && x.from<Binary>()->fn == fn ? &x.producer() : nullptr;
}

// The epsilon, if `y` is mean(x * x, -1) + epsilon.
std::optional<double> mean_square_of(Value y, Value x) {
  const Node* sum = made_by(y, Binary::add);
  if (!sum) return std::nullopt;
  const int side = sum->input(0).constant() ? 1 : 0;
  const Reduce* average = sum->input(side).from<Reduce>();
  if (!average || average->fn != Reduce::mean || average->axes != Ints{x.rank() - 1}) return std::nullopt;
  const Value squares = sum->input(side).producer().input();
  const Node *product = made_by(squares, Binary::mul), *power = made_by(squares, Binary::pow);
  const bool squared = (product && product->inputs() == Values{x, x}) ||
                       (power && power->input(0) == x && power->input(1).uniform() == 2);
  return squared ? sum->input(1 - side).uniform() : std::nullopt;
}

// x * rsqrt(mean(x * x, -1) + epsilon) -> norm(x), and likewise x / sqrt(...)
Value recompose(const Node& node, const Binary& op) {
  for (const int side : {0, 1}) {
    const Value x = node.input(side), root = node.input(1 - side);
    const Unary* fn = root.from<Unary>();
    if (!fn || x.shape() != node.output().shape()) continue;
    if ((op.fn == Binary::mul && fn->fn == Unary::rsqrt) ||
        (op.fn == Binary::div && fn->fn == Unary::sqrt && side == 0))
      if (const std::optional<double> epsilon = mean_square_of(root.producer().input(), x))
        return add_op(Norm{false, *epsilon}, {x});
  }
  return {};
}

// norm(x) * gain -> norm(x, gain)
Value absorb_gain(const Node& node, const Binary& op) {
  for (const int side : {0, 1}) {
    const Value y = node.input(side), gain = node.input(1 - side);
    if (op.fn == Binary::mul && y.from<Norm>() && y.producer().inputs().size() == 1 && used_once(y) &&
        gain.constant() && gain.rank() > 0 && gain.size(-1) == y.size(-1) && gain.type().count() == y.size(-1) &&
        gain.rank() <= y.rank())
      return remake(y.producer(), {y.producer().input(), flatten(gain)});
  }
  return {};
}

}  // namespace

const Pass recompose_norms{
    .name = "recompose-norms",
    .after = {{"share-subexpressions", "it looks for the same value in two places"}},
    .run =
        [](Graph& graph) {
          return rewrite(graph, {rule(recompose), rule(absorb_gain)}) && (simplify.run(graph), true);
        },
};

}  // namespace ptec::inline passes

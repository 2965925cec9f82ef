#include "ops/empty.h"

#include <algorithm>

#include "ops/conv.h"
#include "ops/create.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// Those along which more zeros change nothing in the rest of the result.
Ints extensible_axes(const Node& node, size_t operand) {
  if (node.as<Conv>() || node.as<Pool>() || node.as<Resize>()) return operand == 0 ? Ints{0} : Ints{};
  Ints axes = range(0, node.input(operand).rank());
  if (node.as<MatMul>()) return axes;
  // A backend may split a softmax into reductions.
  if (!node.as<Reduce>() && !node.as<Softmax>()) return {};
  const Ints reduced = node.as<Reduce>() ? node.as<Reduce>()->axes : Ints{node.as<Softmax>()->axis};
  std::erase_if(axes, [&](int64_t axis) { return std::ranges::binary_search(reduced, axis); });
  return axes;
}

void extend_operands(Node& node) {
  Graph& graph = node.graph();
  graph.insert_before(node);
  Values operands = node.inputs();
  for (size_t k = 0; k < operands.size(); ++k)
    for (const int64_t axis : extensible_axes(node, k))
      if (const Value x = operands[k]; data_may_empty(x.size(axis)))
        operands[k] = concat({x, full(graph, x.type().with_size(axis, 1), 0)}, axis);
  if (operands == node.inputs()) return;
  Value y = graph.add(node.op(), operands);
  for (int64_t axis = 0; axis < y.rank(); ++axis) y = slice(y, axis, 0, node.output().size(axis));
  graph.replace(node, {y});
}

}  // namespace

// PyTorch calls the symbols that data gives u0, u1 and so on, and the importer calls its own n0, n1.
bool data_may_empty(const Size& size) {
  return size.lower() <= 0 && std::ranges::any_of(size.symbols(), [](const Atom* symbol) {
           return symbol->text.starts_with('u') || symbol->text.starts_with('n');
         });
}

void avoid_empty_operands(Graph& graph) {
  const auto may_be_empty = [](Value x) { return std::ranges::any_of(x.shape(), data_may_empty); };
  for_each_graph(graph, [&](Graph& part) {
    for (Node* node : part.nodes())
      if (std::ranges::any_of(node->inputs(), may_be_empty)) extend_operands(*node);
    part.insert_at_end();
  });
}

}  // namespace ptec

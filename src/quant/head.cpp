#include "quant/head.h"

#include <algorithm>

#include "kernels/kernels.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/shape.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {

Tensor Head::input(const Tensor& rows) const {
  if (!norm) return rows;
  const Norm& op = *norm->as<Norm>();
  Tensors affine;
  for (size_t k = 1; k < norm->inputs().size(); ++k) affine.push_back(norm->input(k).constant()->load());
  const auto operand = [&](size_t k) { return k < affine.size() ? affine[k].data<float>() : nullptr; };
  const Tensor result(DType::f32, rows.sizes());
  for (int64_t at = 0; at < rows.count(); at += rows.size(-1))
    kernels::chosen().norm(rows.data<float>() + at, rows.size(-1), op.centered, op.epsilon, operand(0), operand(1),
                           result.data<float>() + at);
  return result;
}

Head find_head(const Graph& graph) {
  Head head;
  for (const Node* node : graph.nodes())
    if (node->as<Linear>() && is_layer(*node)) head.layer = node;
  for (Value x = head.layer ? head.layer->input() : Value(); x && !x.producer().inputs().empty();) {
    const Node& step = x.producer();
    const Value before = step.input();
    if (before.rank() == 0 || before.size(-1) != x.size(-1)) break;
    if (step.as<Slice>() || step.as<Take>()) return {head.layer, head.norm, before};
    const bool fixed_norm = step.as<Norm>() && std::all_of(step.inputs().begin() + 1, step.inputs().end(),
                                                           [](Value operand) { return operand.constant(); });
    if (fixed_norm && !head.norm)
      head.norm = &step;
    else if (!step.as<Reshape>())
      break;
    x = before;
  }
  return head.layer ? Head{.layer = head.layer, .source = head.layer->input()} : Head();
}

}  // namespace ptec::inline quant

#include "passes/work.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::inline passes {
namespace {

const Op& unfused(const Node& node) { return node.as<Quantized>() ? node.as<Quantized>()->inner : node.op(); }

}  // namespace

double element_count(Value x) {
  double count = 1;
  for (const Size& size : x.shape()) count *= static_cast<double>(size.upper());
  return count;
}

bool is_product(const Node& node) {
  const Op& op = unfused(node);
  return op.as<Conv>() || op.as<Linear>() || op.as<MatMul>() || op.as<Attention>();
}

double work(const Node& node) {
  const Op& op = unfused(node);
  if (op.as<Constant>() || op.as<Reshape>() || node.outputs().empty()) return 0;
  const double results = element_count(node.output());
  if (op.as<MatMul>() || op.as<Linear>()) return results * static_cast<double>(node.input().size(-1).upper());
  if (op.as<Conv>()) return results * element_count(node.input(1)) / static_cast<double>(node.input(1).size(0).upper());
  if (const auto* pool = op.as<Pool>()) return results * static_cast<double>(product(pool->size));
  return node.inputs().empty() || op.has(moves_data) ? results : std::max(results, element_count(node.input()));
}

}  // namespace ptec::inline passes

#include "backends/backend.h"

#include <algorithm>

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec {
namespace {

double elements(Value x) {
  double count = 1;
  for (const Size& size : x.shape()) count *= static_cast<double>(size.upper());
  return count;
}

}  // namespace

int ProgramBuilder::blob(const Constant& constant) {
  for (auto [at, end] = blobs_.equal_range(constant.hash()); at != end; ++at)
    if (at->second.first == constant) return at->second.second;
  if (quantized_source(constant) && constant.type().rank() > 1) expanded_bytes += constant.type().largest_bytes();
  const int index = static_cast<int>(program.blobs.size());
  program.blobs.push_back(
      {constant.type().largest_bytes(), [constant] { return constant.load().bytes(); }, constant.hash()});
  blobs_.emplace(constant.hash(), std::pair(constant, index));
  return index;
}

uint32_t ProgramBuilder::debug_handle(const Node& node) {
  layers.push_back(node.origin());
  return layers.size();
}

std::optional<Error> Backend::refusal(const Node& node) const {
  try {
    if (!node.as<Constant>()) check(node);
    return std::nullopt;
  } catch (const Error& reason) {
    return reason;
  }
}

double work(const Node& node) {
  if (node.as<Constant>() || node.as<Reshape>() || node.outputs().empty()) return 0;
  const double results = elements(node.output());
  if (node.as<MatMul>() || node.as<Linear>()) return results * static_cast<double>(node.input().size(-1).upper());
  if (node.as<Conv>()) return results * elements(node.input(1)) / static_cast<double>(node.input(1).size(0).upper());
  if (const auto* pool = node.as<Pool>()) return results * static_cast<double>(product(pool->size));
  return node.inputs().empty() || node.op().has(moves_data) ? results : std::max(results, elements(node.input()));
}

bool is_alias(const Node& node) {
  const Slice* cut = node.as<Slice>();
  if (!cut && !node.as<Reshape>() && !node.as<Encode>()) return false;
  if (!node.input().type().is_static() || !node.op().is_static() || node.input().constant()) return false;
  return !cut || (cut->step == 1 && product(node.input().shape(), 0, cut->axis) == 1);
}

}  // namespace ptec

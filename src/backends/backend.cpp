#include "backends/backend.h"

#include <algorithm>

#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::inline backends {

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

bool is_alias(const Node& node) {
  const Slice* cut = node.as<Slice>();
  if (!cut && !node.as<Reshape>() && !node.as<Encode>()) return false;
  if (!node.input().type().is_static() || !node.op().is_static() || node.input().constant()) return false;
  return !cut || (cut->step == 1 && product(node.input().shape(), 0, cut->axis) == 1);
}

}  // namespace ptec::inline backends

#include "quant/stored_bytes.h"

#include <set>

#include "ops/quantize.h"
#include "passes/work.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {
namespace {

// For an op's instructions, its values and its name. It is on the high side, as an estimate that is too low costs a
// second compile.
constexpr double bytes_per_op = 400;

double weight_bytes(Value weight, int bits, double scales, const EncodingRules& rules) {
  if (bits == 32) return element_count(weight) * (rules.npu ? 2 : 4);
  const auto rows = static_cast<double>(weight.size(0).value());
  return element_count(weight) * bits / 8 + (scales > rows ? scales * 2 : scales * 4);
}

}  // namespace

double stored_bytes(const Node& layer, const Precision& precision, const EncodingRules& rules) {
  const Value weight = weight_of(layer);
  const double scales = precision.group ? element_count(weight) / static_cast<double>(precision.group)
                                        : static_cast<double>(weight.size(0).value());
  return weight_bytes(weight, precision.weight_bits, scales, rules);
}

double stored_bytes(const Graph& quantized, const EncodingRules& rules) {
  double bytes = 0;
  std::set<uint64_t> counted;
  for (const Node* node : quantized.nodes()) {
    const Constant* constant = node->as<Constant>();
    if (!constant) bytes += bytes_per_op;
    if (!constant || constant->type().rank() == 0 || !counted.insert(constant->hash()).second) continue;
    if (const Constant* integers = quantized_source(*constant)) {
      const Encoding& encoding = *integers->type().encoding;
      const int bits = encoding.max - encoding.min < 16 ? 4 : 8 * byte_size(integers->type().dtype);
      bytes += weight_bytes(node->output(), bits, static_cast<double>(encoding.scales.size()), rules);
    } else {
      bytes += element_count(node->output()) * std::min(byte_size(constant->type().dtype), rules.npu ? 2 : 8);
    }
  }
  return bytes;
}

}  // namespace ptec::inline quant

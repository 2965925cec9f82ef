// What the quantizer may ask of the NPU.
#include "backends/qnn/lowerings.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"

namespace ptec::qnn {
namespace {

using Role = EncodingRules::Role;

// Whether a small error in an operand can become a large one: at a step, or near a pole.
bool is_touchy(const ptec::Node& node) {
  if (const auto* op = node.as<Unary>())
    return (op->fn >= Unary::sign && op->fn <= Unary::trunc) || op->fn == Unary::rsqrt || op->fn == Unary::log;
  if (const auto* op = node.as<Binary>())
    return op->compares() || op->fn == Binary::pow || (op->fn == Binary::div && !node.input(1).constant());
  return node.as<ArgReduce>() || (node.as<Cast>() && node.input().dtype() != DType::boolean);
}

Role role(const ptec::Node& node, const Soc& soc) {
  if (soc.fp16 && is_touchy(node)) return Role::real_only;
  const auto* pool = node.as<Pool>();
  const auto* reduce = node.as<Reduce>();
  const auto* resize = node.as<Resize>();
  const auto* put = node.as<Put>();
  const auto* scatter = node.as<Scatter>();
  if ((put && put->accumulate) || (scatter && scatter->accumulate)) return Role::real_only;
  if (node.as<Where>()) return Role::selects;
  if (node.op().has(moves_data) || put || scatter || (pool && !pool->average) ||
      (reduce && reduce->fn >= Reduce::max) || (resize && resize->mode != Resize::cubic))
    return Role::shares;
  const bool computes = node.as<Unary>() || node.as<Binary>() || node.as<Clamp>() || node.as<Elu>() ||
                        node.as<Cast>() || pool || reduce || resize || node.as<ArgReduce>() || node.as<CumSum>() ||
                        node.as<Softmax>() || node.as<MatMul>() || node.as<Norm>();
  return computes ? Role::computes : Role::real_only;
}

std::optional<std::string> refusal(const ptec::Node& node, const Precision& precision, const Soc& soc) {
  if (precision.activations != Precision::calibrated) return "the NPU's quantized layers have calibrated activations";
  if (precision.weight_bits == 16 && soc.arch < 73) return "16-bit weights need Hexagon v73";
  const auto* conv = node.as<Conv>();
  if (conv && precision.weight_bits != 8 &&
      (conv->window.rank() == 3 || conv->transposed ||
       (precision.weight_bits == 4 ? conv->groups > 1 : product(conv->window.dilation) > 1)))
    return "QNN does this convolution right with 8-bit weights only";
  if (precision.group == 0) return std::nullopt;
  if (soc.arch < 69) return "blocks need Hexagon v69";
  if (conv && product(node.input(1).shape(), 1) != node.input(1).size(-1))
    return "QNN's blocks are for 1x1 convolutions";
  return precision.group % 16 == 0 ? std::nullopt : std::optional("QNN's blocks are multiples of 16");
}

EncodingRules::Levels operand(const ptec::Node& node, size_t input, int bits, const Soc& soc) {
  if (node.as<MatMul>() && input == 1 && bits == 16)
    return soc.arch < 73 ? EncodingRules::Levels{8} : EncodingRules::Levels{16, true};
  if (node.as<Norm>() && input == 2) return {32};
  return {bits, node.as<Norm>() && input == 1 && bits == 16};
}

std::optional<Range> fixed_range(const ptec::Node& node) {
  const auto* op = node.as<Unary>();
  if (op && (op->fn == Unary::sigmoid || op->fn == Unary::hardsigmoid)) return Range{0, 1};
  return op && op->fn == Unary::tanh ? std::optional(Range{-1, 1}) : std::nullopt;
}

}  // namespace

EncodingRules encoding_rules(const Soc& soc) {
  return {[soc](const ptec::Node& node) { return role(node, soc); },
          [soc](const ptec::Node& node, const Precision& precision) { return refusal(node, precision, soc); },
          GroupScales::sixteenths,
          true,
          [soc](const ptec::Node& node, size_t input, int bits) { return operand(node, input, bits, soc); },
          fixed_range};
}

}  // namespace ptec::qnn

// What the quantizer may ask of XNNPACK.
#include "backends/xnnpack/xnnpack.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/shape.h"

namespace ptec::xnnpack {
namespace {

EncodingRules::Role role(const Node& node) {
  const auto* pool = node.as<Pool>();
  const auto* resize = node.as<Resize>();
  if (node.as<Reshape>() || node.as<Permute>() || node.as<Slice>() || node.as<Concat>() || (pool && !pool->average) ||
      (resize && resize->mode == Resize::linear))
    return EncodingRules::shares;
  const auto* binary = node.as<Binary>();
  const auto* unary = node.as<Unary>();
  const auto* reduce = node.as<Reduce>();
  const bool computes = node.as<Clamp>() || (binary && binary->fn <= Binary::mul && node.input(0) != node.input(1)) ||
                        (unary && (unary->fn == Unary::sigmoid || unary->fn == Unary::tanh ||
                                   unary->fn == Unary::hardswish || unary->fn == Unary::gelu)) ||
                        (reduce && reduce->fn == Reduce::mean && node.input().rank() == 4 && reduce->axes.size() == 2);
  return computes ? EncodingRules::computes : EncodingRules::real_only;
}

std::optional<std::string> refusal(const Node& node, const Precision& precision) {
  if (node.as<Take>()) return std::nullopt;
  if (const auto* conv = node.as<Conv>()) {
    if (conv->window.rank() > 2) return "XNNPACK has no quantized 3-D convolution";
    if (precision.activations == Precision::real) return "XNNPACK has no convolution of floats with quantized weights";
    if (precision.weight_bits != 8) return "XNNPACK's convolutions take 8-bit weights only";
    if (precision.activations == Precision::dynamic && (conv->transposed || conv->groups > 1))
      return "XNNPACK has no dynamic form of this convolution";
    return std::nullopt;
  }
  const int64_t inputs = node.input(1).size(1).value();
  if (precision.weight_bits == 4 && inputs % 2 != 0) return "4-bit weights need an even number of inputs";
  if (precision.group == 0) return std::nullopt;
  if (precision.activations != Precision::dynamic) return "XNNPACK takes groups with dynamic activations only";
  return precision.group % 32 == 0 ? std::nullopt : std::optional("XNNPACK's groups are multiples of 32");
}

}  // namespace

const EncodingRules encoding_rules{role, refusal, GroupScales::bf16};

}  // namespace ptec::xnnpack

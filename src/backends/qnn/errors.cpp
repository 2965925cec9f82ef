// How far the NPU's functions are from exact ones, beyond the rounding of their results.
#include <algorithm>
#include <cmath>

#include "backends/qnn/lowerings.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "passes/work.h"

namespace ptec::qnn {
namespace {

// That of the quantized value that `x` comes from, if it does.
const Encoding* encoding_of(Value x) {
  return x.from<Dequantize>() ? x.producer().input().type().encoding.get() : nullptr;
}

NpuArithmetic::Error unary_error(Unary::Fn fn, Value x) {
  const Encoding* input = encoding_of(x);
  switch (fn) {
    case Unary::gelu:
      // Its pieces lie over the input's whole range.
      if (input) return {.absolute = 2.5e-5 * static_cast<double>(input->max - input->min) * input->scales[0]};
      // It is off by under half of this, but the same way for most of the negative inputs that transformers have.
      return {.relative = 5e-4, .absolute = 1.6e-3};
    // After a layer, it becomes part of that, in a cruder form.
    case Unary::sigmoid: return {.absolute = is_product(x.producer()) ? 2e-3 : 2e-4};
    case Unary::hardswish:
    case Unary::exp: return {.relative = 6e-4};
    case Unary::atan: return {.relative = 1e-3};
    case Unary::log: return {.absolute = 2e-4};
    case Unary::sin:
    case Unary::cos: return {.absolute = 3e-4};
    default: return {};
  }
}

}  // namespace

NpuArithmetic::Error arithmetic_error(const ptec::Node& node) {
  if (const auto* op = node.as<Unary>()) return unary_error(op->fn, node.input());
  if (const auto* op = node.as<Binary>();
      op && ((op->fn == Binary::div && !node.input(1).constant()) || op->fn == Binary::pow))
    return {.relative = 5e-4};
  if (const auto* op = node.as<CumSum>())
    return {.relative = 1e-4 * std::sqrt(static_cast<double>(node.input().size(op->axis).upper()))};
  const auto* softmax = node.as<Softmax>();
  if (!softmax) return {};
  if (softmax->log) return {.absolute = 1.5e-3};
  // In 8 bits, the more terms there are, the fewer digits each keeps.
  const Encoding* input = encoding_of(node.input());
  const auto terms = static_cast<double>(node.input().size(softmax->axis).upper());
  return {.relative = input && input->max - input->min < 256 ? std::min(1e-4 * terms, 0.5) : 1.5e-3};
}

}  // namespace ptec::qnn

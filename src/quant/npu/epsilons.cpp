#include "quant/npu/epsilons.h"

#include "ops/quantize.h"
#include "quant/npu/model.h"

namespace ptec::inline quant {
namespace {

// The positive constant that the node adds, or raises to. 0 if there is none.
double epsilon_of(const Node& node) {
  if (const auto* clamp = node.as<Clamp>()) return std::max(clamp->min, 0.0);
  const auto* op = node.as<Binary>();
  if (!op || (op->fn != Binary::add && op->fn != Binary::maximum)) return 0;
  for (Value x : node.inputs()) {
    while (x.from<Dequantize>() || x.from<Quantize>()) x = x.producer().input();
    if (x.uniform().value_or(0) > 0) return *x.uniform();
  }
  return 0;
}

bool is_unary(const Node& node, Unary::Fn fn) { return node.as<Unary>() && node.as<Unary>()->fn == fn; }

// The position of the operand that must not be zero.
std::optional<int> divisor_of(const Node& node) {
  if (is_unary(node, Unary::rsqrt)) return 0;
  if (node.as<Binary>() && node.as<Binary>()->fn == Binary::pow && node.input(1).uniform().value_or(0) < 0) return 0;
  return node.as<Binary>() && node.as<Binary>()->fn == Binary::div ? std::optional(1) : std::nullopt;
}

}  // namespace

Node* lost_epsilon(Value x) {
  if (!is_float(x.dtype())) return nullptr;
  double least_kept = smallest_half;
  for (;; x = x.producer().input()) {
    Node& node = x.producer();
    if (const double epsilon = epsilon_of(node); epsilon > 0) return epsilon < least_kept ? &node : nullptr;
    if (const auto* quantize = node.as<Quantize>())
      least_kept = std::max<double>(least_kept, quantize->to.encoding->scales[0]);
    const bool keeps_zero = node.as<Quantize>() || node.as<Dequantize>() || is_unary(node, Unary::sqrt) ||
                            (node.op().has(moves_data) && node.inputs().size() == 1);
    if (!keeps_zero) return nullptr;
  }
}

bool keep_divisors_from_zero(Graph& graph) {
  const int first_new = graph.node_limit();
  for (Node* node : graph.nodes()) {
    const std::optional<int> position = divisor_of(*node);
    if (!position) continue;
    const Value divisor = node->input(*position);
    const Node* epsilon = lost_epsilon(divisor);
    if (!epsilon || std::min(epsilon->placement(), node->placement()) >= Placement::on_cpu) continue;
    graph.insert_before(*node);
    const bool is_positive = *position == 0 || epsilon->as<Clamp>();
    graph.set_input(*node, *position,
                    is_positive ? clamp(divisor, smallest_half, INFINITY)
                                : where(less(abs(divisor), smallest_half), smallest_half, divisor));
  }
  return graph.node_limit() > first_new;
}

}  // namespace ptec::inline quant

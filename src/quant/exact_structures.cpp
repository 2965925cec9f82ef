#include "quant/exact_structures.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "passes/work.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {
namespace {

// A logarithm of more than this is no more sensitive than other functions are.
constexpr double harmless_floor = 0.05;

bool is_fourier_transform(const Node& layer) {
  const std::string& op = layer.origin().op;
  return op.find("fft") != op.npos || op.find("stft") != op.npos;
}

template <class T>
const Node* user_of_kind(Value x) {
  const auto use = std::ranges::find_if(x.uses(), [](const Use& each) { return each.node->as<T>() != nullptr; });
  return use == x.uses().end() ? nullptr : use->node;
}

bool is_router(const Node& layer) {
  const Node* shares = user_of_kind<Softmax>(layer.output());
  const Node* top = shares ? user_of_kind<TopK>(shares->output()) : nullptr;
  return top && user_of_kind<Scatter>(top->output(1));
}

// As a mel filter bank does, so that a small result comes from small inputs.
bool only_adds(const Node& layer) {
  return std::ranges::all_of(weight_of(layer).constant()->load().values<float>(), [](float w) { return w >= 0; });
}

bool is_sum_or_floor(Binary::Fn fn) { return fn == Binary::add || fn == Binary::sub || fn == Binary::maximum; }

bool is_square(Value x) {
  const auto* op = x.from<Binary>();
  return op && (op->fn == Binary::pow || (op->fn == Binary::mul && x.producer().input(0) == x.producer().input(1)));
}

// Whether the node's smallest results are no more accurate than its smallest inputs, in proportion.
bool passes_small_values(const Node& node) {
  if (const auto* unary = node.as<Unary>())
    return unary->fn == Unary::abs || unary->fn == Unary::sqrt || unary->fn == Unary::neg;
  if (const auto* clamp = node.as<Clamp>()) return clamp->min < harmless_floor;
  // A sum of signed activations, such as a skip connection, leads on to the whole network.
  if (const auto* binary = node.as<Binary>(); binary && is_sum_or_floor(binary->fn))
    return std::ranges::all_of(node.inputs(), is_square) || std::ranges::any_of(node.inputs(), [](Value x) {
             return x.constant() && x.uniform().value_or(0) < harmless_floor;
           });
  return node.as<Binary>() || node.as<Cast>() || node.as<Reduce>() || node.op().has(moves_data) ||
         (is_product(node) && std::ranges::any_of(node.inputs(), [](Value x) { return x.constant(); }));
}

}  // namespace

std::map<int, std::string> exact_layers(const Graph& graph) {
  std::map<int, std::string> exact;
  std::vector<bool> ahead_of_logarithm(graph.node_limit());
  const std::vector<Node*> nodes = graph.nodes();
  for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
    const Node& node = **at;
    const bool is_ahead = ahead_of_logarithm[node.id()];
    bool passes_on = node.as<Unary>() && node.as<Unary>()->is_logarithm();
    if (!is_layer(node)) {
      passes_on |= is_ahead && passes_small_values(node);
    } else if (is_fourier_transform(node)) {
      exact[node.id()] = "it is a Fourier transform, whose quiet bands would be lost";
    } else if (is_router(node)) {
      exact[node.id()] = "it is a router, in which a small error chooses another expert";
    } else if (is_ahead) {
      exact[node.id()] = "it lies just ahead of a logarithm, for which its smallest results matter";
      passes_on = only_adds(node);
    }
    for (const Value x : passes_on ? node.inputs() : Values())
      if (is_float(x.dtype())) ahead_of_logarithm[x.producer().id()] = true;
  }
  return exact;
}

}  // namespace ptec::inline quant

// Three kinds of work stay in f32, as they do in a well-made half model: arithmetic on positions, which f16 could not
// count; sums of squares, which overflow it; and arithmetic with a number that it cannot hold. So does whatever an
// importer has placed on the CPU for its precision.
#include "passes/to_f16.h"

#include <algorithm>

#include "ops/check.h"
#include "ops/control.h"
#include "ops/custom.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/state.h"

namespace ptec::inline passes {
namespace {

constexpr DType half = DType::f16;
// Larger constants are weights, which are not read here.
constexpr uint64_t max_inspected_bytes = 4 << 20;

bool out_of_range(Value x) {
  if (!x.constant() || !is_float(x.dtype()) || x.type().largest_bytes() > max_inspected_bytes) return false;
  const std::vector<double> values = x.constant()->load().values<double>();
  const bool tiny = values.size() == 1 && values[0] != 0 && std::abs(values[0]) < 0x1p-14;
  return tiny || std::ranges::any_of(values, [&](double v) { return std::isfinite(v) && std::abs(v) > highest(half); });
}

bool is_summed_square(const Node& node) {
  return node.as<Binary>() && node.as<Binary>()->fn == Binary::mul && node.input(0) == node.input(1) &&
         std::ranges::any_of(node.output().uses(), [](const Use& use) { return use.node->as<Reduce>(); });
}

Op converted(const Node& node) {
  if (const auto* op = node.as<ReadState>(); op && is_float(op->initial.type().dtype))
    return ReadState{op->name, Constant::derive(Cast{half}, {op->initial})};
  if (const auto* op = node.as<If>()) return If{to_f16(*op->then), to_f16(*op->otherwise), op->sizes};
  if (const auto* op = node.as<Loop>()) return Loop{to_f16(*op->condition), to_f16(*op->body)};
  if (const auto* op = node.as<Cast>(); op && is_float(op->to)) return Cast{DType::f32};
  return node.op();
}

}  // namespace

Body to_f16(const Graph& graph) {
  auto result = std::make_shared<Graph>();
  Values copies(graph.value_limit());
  const auto copies_as = [&](Values values, DType as) {
    for (Value& x : values) x = is_float(x.dtype()) ? cast(copies[x.id()], as) : copies[x.id()];
    return values;
  };
  for (const Value x : graph.inputs())
    copies[x.id()] = result->add_input(is_float(x.dtype()) ? x.type().with(half) : x.type());
  for (const Node* node : graph.nodes()) {
    result->set_origin(*node);
    const Values& inputs = node->inputs();
    if (node->as<Quantize>() || node->as<Dequantize>() || node->as<RoundDynamic>() ||
        (!is_check(*node) && quantized_source(node->outputs().empty() ? inputs[0] : node->output())))
      throw Error("{}: the model is quantized, so it cannot be converted to f16", node->origin())
          .help("leave out --dtype");
    if (node->as<Cast>() && is_float(node->input().dtype()) && is_float(node->output().dtype())) {
      copies[node->output().id()] = copies[node->input().id()];
      continue;
    }
    const auto is_data = [&](Value x) {
      return is_float(x.dtype()) && (x.constant() ? !node->op().has(elementwise) : copies[x.id()].dtype() == half);
    };
    const bool exact = node->placement() >= Placement::on_cpu;
    const bool narrow =
        !exact && (node->op().has(ordered) || (std::ranges::any_of(inputs, is_data) && !is_summed_square(*node)));
    const bool needs_f32 =
        narrow && node->op().has(elementwise) && std::ranges::any_of(inputs, [&](Value x) { return out_of_range(x); });
    Values operands = copies_as(inputs, narrow && !needs_f32 ? half : DType::f32);
    if (node->as<Custom>())
      for (size_t k = 0; k < inputs.size(); ++k) operands[k] = cast(copies[inputs[k].id()], inputs[k].dtype());
    const Node& copy = result->add_node(exact ? node->op() : converted(*node), operands);
    for (size_t k = 0; k < copy.outputs().size(); ++k) {
      const Value y = copy.output(k);
      // Such a number is mostly the "minus infinity" of a mask, which must stay finite.
      copies[node->output(k).id()] =
          needs_f32 && is_float(y.dtype()) ? cast(clamp(y, lowest(half), highest(half)), half) : y;
    }
  }
  result->set_outputs(copies_as(graph.outputs(), half));
  return result;
}

void widen_inputs_and_outputs(Graph& graph) {
  for (size_t k = 0; k < graph.inputs().size(); ++k) {
    const Value narrow = graph.inputs()[k];
    if (!is_half(narrow.dtype())) continue;
    graph.insert_after(narrow.producer());
    graph.set_origin(Origin{.op = "input"});
    const Value wide = graph.retype_input(k, narrow.type().with(DType::f32));
    // What is worked out in f32 has no need of the rounding.
    for (const Use& use : narrow.uses())
      if (use.node->as<Cast>() && use.node->output().dtype() == DType::f32) graph.replace(use.node->output(), wide);
    graph.replace(narrow, cast(wide, narrow.dtype()));
  }
  Values outputs = graph.outputs();
  graph.insert_at_end();
  for (Value& y : outputs) {
    if (!is_half(y.dtype())) continue;
    graph.set_origin(Origin{.op = "output"});
    y = cast(y.from<Cast>() ? y.producer().input() : y, DType::f32);
  }
  graph.set_outputs(outputs);
}

}  // namespace ptec::inline passes

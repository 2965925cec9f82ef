// In f16, two kinds of work stay in f32, as they do in a PyTorch model after half(): arithmetic on positions, which
// f16 could not count, and arithmetic with a number that f16 cannot hold.
#include "passes/convert_floats.h"

#include <algorithm>

#include "ops/control.h"
#include "ops/custom.h"
#include "ops/elementwise.h"
#include "ops/state.h"

namespace ptec {
namespace {

// Larger constants are weights, which are not read here.
constexpr uint64_t largest_inspected = 4 << 20;

bool out_of_range(Value x, DType dtype) {
  if (dtype != DType::f16 || !x.constant() || !is_float(x.dtype()) || x.type().largest_bytes() > largest_inspected)
    return false;
  const std::vector<double> values = x.constant()->load().values<double>();
  const bool tiny = values.size() == 1 && values[0] != 0 && std::abs(values[0]) < 0x1p-14;
  return tiny ||
         std::ranges::any_of(values, [&](double v) { return std::isfinite(v) && std::abs(v) > highest(dtype); });
}

Op converted(const Node& node, DType dtype) {
  if (const auto* op = node.as<ReadState>(); op && is_float(op->initial.type().dtype))
    return ReadState{op->name, Constant::derive(Cast{dtype}, {op->initial})};
  if (const auto* op = node.as<If>())
    return If{convert_floats(*op->then, dtype), convert_floats(*op->otherwise, dtype), op->sizes};
  if (const auto* op = node.as<Loop>())
    return Loop{convert_floats(*op->condition, dtype), convert_floats(*op->body, dtype)};
  if (const auto* op = node.as<Cast>(); op && is_float(op->to)) return Cast{DType::f32};
  return node.op();
}

}  // namespace

Body convert_floats(const Graph& graph, DType dtype) {
  auto result = std::make_shared<Graph>();
  Values copies(graph.value_limit());
  const auto copies_as = [&](Values values, DType as) {
    for (Value& x : values) x = is_float(x.dtype()) ? cast(copies[x.id()], as) : copies[x.id()];
    return values;
  };
  for (const Value x : graph.inputs())
    copies[x.id()] = result->add_input(is_float(x.dtype()) ? x.type().with(dtype) : x.type());
  for (const Node* node : graph.nodes()) {
    result->set_origin(*node);
    const Values& inputs = node->inputs();
    if (node->as<Cast>() && is_float(node->input().dtype()) && is_float(node->output().dtype())) {
      copies[node->output().id()] = copies[node->input().id()];
      continue;
    }
    const auto is_data = [&](Value x) {
      return is_float(x.dtype()) && (x.constant() ? !node->op().has(elementwise) : copies[x.id()].dtype() == dtype);
    };
    const bool narrow = node->op().has(ordered) || std::ranges::any_of(inputs, is_data);
    const bool detour = narrow && node->op().has(elementwise) &&
                        std::ranges::any_of(inputs, [&](Value x) { return out_of_range(x, dtype); });
    Values operands = copies_as(inputs, narrow && !detour ? dtype : DType::f32);
    if (node->as<Custom>())
      for (size_t k = 0; k < inputs.size(); ++k) operands[k] = cast(copies[inputs[k].id()], inputs[k].dtype());
    const Node& copy = result->add_node(converted(*node, dtype), operands);
    for (size_t k = 0; k < copy.outputs().size(); ++k) {
      const Value y = copy.output(k);
      // Such a number is mostly the "minus infinity" of a mask, which must stay finite.
      copies[node->output(k).id()] =
          detour && is_float(y.dtype()) ? cast(clamp(y, lowest(dtype), highest(dtype)), dtype) : y;
    }
  }
  result->set_outputs(copies_as(graph.outputs(), dtype));
  return result;
}

}  // namespace ptec

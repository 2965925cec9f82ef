// Higher-order ops. Their arguments have no names, so they are read by position.
#include "import/control_flow.h"

#include <algorithm>

#include "import/call.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

const pt2::Argument& argument(const pt2::Node& node, size_t k) {
  require(k < node.inputs.size(), "it has too few arguments");
  return node.inputs[k].second;
}

const pt2::Graph* graph_in(const pt2::Argument& argument) {
  const auto* graph = argument.as<std::shared_ptr<const pt2::Graph>>();
  return graph ? graph->get() : nullptr;
}

const std::string* tensor_name(const pt2::Argument& argument) {
  const auto* ref = argument.as<pt2::Ref>();
  return ref && ref->kind == pt2::Ref::Kind::tensor ? &ref->name : nullptr;
}

// Numbers need no passing: a body has their expressions too.
std::vector<std::string> tensor_names(std::span<const pt2::Argument> arguments) {
  std::vector<std::string> names;
  for (const pt2::Argument& each : arguments)
    if (const auto* list = each.as<pt2::List>())
      std::ranges::move(tensor_names(*list), std::back_inserter(names));
    else if (const std::string* name = tensor_name(each))
      names.push_back(*name);
  return names;
}

Scope& open_scope(Scope& outer, const pt2::Graph& source, Graph& graph) {
  auto scope = std::make_shared<Scope>(outer.state, source, graph);
  outer.state.inlined.push_back(scope);
  return *scope;
}

Value real_only(const Parts& parts) {
  if (parts.imaginary)
    throw Error("complex tensors cannot enter or leave its body").help("pass torch.view_as_real() of them");
  return parts.real;
}

Values operands(Call& c, size_t k) {
  Values values;
  for (const std::string& name : tensor_names({&argument(c.node, k), 1}))
    values.push_back(real_only(read(c.scope[name])));
  return values;
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Imports the graph that is argument `k` into `graph`, and returns its results.
Values call_body(Call& c, size_t k, Graph& graph, const Values& inputs) {
  const pt2::Graph* source = graph_in(argument(c.node, k));
  require(source != nullptr, "its argument {} is not a graph", k);
  Scope& scope = open_scope(c.scope, *source, graph);
  const std::vector<std::string> names = tensor_names(source->inputs);
  require(names.size() == inputs.size(), "its body takes {}, not {}", counted(std::ssize(names), "tensor"),
          inputs.size());
  for (size_t i = 0; i < names.size(); ++i) scope.bind(names[i], {inputs[i]});
  const Origin origin = graph.origin();
  scope.import_nodes();
  graph.set_origin(origin);
  if (std::ranges::any_of(names, [&](const std::string& name) { return scope[name].memory->writes > 0; }))
    throw Error("its body writes to one of its operands").help("return the new value instead");
  Values results;
  for (const pt2::Argument& output : source->outputs)
    if (!output.as<pt2::None>()) results.push_back(real_only(scope.parts(output)));
  return results;
}

// A graph that takes `operands`, and gives what `build` makes of its inputs.
Body make_body(Call& c, const Values& operands, const std::function<Values(Graph&, const Values&)>& build) {
  auto body = std::make_shared<Graph>();
  c.scope.state.inlined.push_back(body);
  body->set_origin(c.graph().origin());
  for (const Value x : operands) body->add_input(x.type());
  body->set_outputs(build(*body, body->inputs()));
  return body;
}

Body imported_body(Call& c, size_t k, const Values& operands) {
  return make_body(c, operands, [&](Graph& body, const Values& in) { return call_body(c, k, body, in); });
}

Value as_flag(Value x) { return cast(reshape(x, {}), DType::boolean); }

Values all_tensors(Call& c, const Node& node) {
  c.ignore({""});
  if (node.outputs().size() != c.result_names().size())
    throw Error("it gives Python numbers").help("return them as tensors");
  return node.outputs();
}

Values cond(Call& c) {
  const Values inputs = operands(c, 3);
  If op{imported_body(c, 1, inputs), imported_body(c, 2, inputs)};
  const Types first = types_of(op.then->outputs()), second = types_of(op.otherwise->outputs());
  if (first != second && first.size() == second.size())
    for (size_t k = 0; k < first.size(); ++k)
      for (int64_t axis = 0; axis < first[k].rank(); ++axis) {
        const Size &a = first[k].size(axis), &b = second[k].size(axis);
        op.sizes.push_back(a == b ? a : c.data_size(std::max(a.upper(), b.upper()), k, axis));
      }
  return all_tensors(c, c.graph().add_node(op, joined({as_flag(c.scope.parts(argument(c.node, 0)).real)}, inputs)));
}

Values while_loop(Call& c) {
  const Values inputs = joined(operands(c, 2), operands(c, 3));
  const Body condition = make_body(c, inputs, [&](Graph& body, const Values& in) {
    Values flags = call_body(c, 0, body, in);
    std::ranges::transform(flags, flags.begin(), as_flag);
    return flags;
  });
  return all_tensors(c, c.graph().add_node(Loop{condition, imported_body(c, 1, inputs)}, inputs));
}

// Runs the body on each row of `rows`, passing `carried` along, and stacks its other results. The loop's operands
// are a counter, `carried`, the stacks, `rows` and `shared`.
Values over_rows(Call& c, const Values& carried, const Values& rows, const Values& shared) {
  require(!rows.empty() && c.result_names().size() >= carried.size(), "it has nothing to loop over");
  Values inputs = joined({size_value(c.graph(), 0)}, carried);
  for (size_t k = carried.size(); k < c.result_names().size(); ++k) inputs.push_back(full(c.graph(), c.result(k), 0));
  const size_t first_row = inputs.size();
  inputs = joined(joined(inputs, rows), shared);
  const auto more = [&](Graph& body, const Values& in) {
    return Values{less(in[0], size_value(body, rows[0].size(0)))};
  };
  const auto step = [&](Graph& body, const Values& in) {
    Values arguments(in.begin() + 1, in.begin() + 1 + std::ssize(carried));
    for (size_t k = first_row; k < in.size(); ++k)
      arguments.push_back(k < first_row + rows.size() ? take(in[k], 0, in[0]) : in[k]);
    const Values results = call_body(c, 0, body, arguments);
    Values next = joined({in[0] + 1}, results);
    require(next.size() == first_row, "its body gives {}, not {}", counted(std::ssize(next) - 1, "result"),
            first_row - 1);
    for (size_t k = 1 + carried.size(); k < first_row; ++k) next[k] = put(in[k], 0, in[0], next[k]);
    return next;
  };
  c.ignore({""});
  const Values& results =
      c.graph().add_node(Loop{make_body(c, inputs, more), make_body(c, inputs, step)}, inputs).outputs();
  return {results.begin() + 1, results.end()};
}

const Importers control_flow_importers{
    {"higher_order.cond", cond},
    {"higher_order.while_loop", while_loop},
    {"higher_order.scan", [](Call& c) { return over_rows(c, operands(c, 1), operands(c, 2), operands(c, 3)); }},
    {"higher_order.map_impl", [](Call& c) { return over_rows(c, {}, operands(c, 1), operands(c, 2)); }},
};

}  // namespace

bool inline_wrapper(Scope& scope, const pt2::Node& node) {
  const bool autocast = node.target == "higher_order.wrap_with_autocast";
  if (!autocast && node.target != "higher_order.wrap_with_set_grad_enabled") return false;
  if (const bool* enabled = autocast ? argument(node, 2).as<bool>() : nullptr; enabled && *enabled)
    throw Error("autocast hides its casts from the export")
        .help("save the export after run_decompositions(), or remove the autocast");
  const size_t at = autocast ? 4 : 1;
  const pt2::Graph* source = graph_in(argument(node, at));
  require(source != nullptr, "its argument {} is not a graph", at);
  std::vector<pt2::Argument> passed;
  for (size_t k = at + 1; k < node.inputs.size(); ++k) passed.push_back(node.inputs[k].second);
  // Both sides get the same tensors, not copies, so that writes and views carry across.
  const auto share = [](Scope& from, const std::vector<std::string>& names, Scope& to,
                        const std::vector<std::string>& new_names) {
    require(names.size() == new_names.size(), "its graph does not fit its operands or results");
    for (size_t k = 0; k < names.size(); ++k) to.bind(new_names[k], from[names[k]]);
  };
  Scope& inner = open_scope(scope, *source, scope.graph);
  share(scope, tensor_names(passed), inner, tensor_names(source->inputs));
  inner.import_nodes();
  share(inner, tensor_names(source->outputs), scope, tensor_names(node.outputs));
  return true;
}

}  // namespace ptec::inline importing

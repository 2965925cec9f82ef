#include "ir/interpret.h"

#include <algorithm>

namespace ptec {

Tensors run_reference(const Node& node, const Tensors& inputs, Session& session) {
  try {
    const bool encoded = std::ranges::any_of(node.inputs(), [](Value x) { return x.type().encoding != nullptr; });
    return node.op().run({inputs, types_of(node.outputs()), session, encoded ? types_of(node.inputs()) : Types{}});
  } catch (const Error& error) {
    throw error.within(to_string(node.origin()));
  }
}

Tensors interpret(const Graph& graph, const Tensors& inputs, Session& session) {
  Tensors tensors(graph.value_limit());
  std::vector<size_t> reads_left(graph.value_limit());
  const auto store = [&](const Values& values, const Tensors& results) {
    for (size_t k = 0; k < values.size(); ++k)
      if ((reads_left[values[k].id()] = values[k].uses().size())) tensors[values[k].id()] = results[k];
  };
  const auto take = [&](const Values& values) {
    Tensors taken;
    for (const Value value : values) {
      // Weights are loaded where they are used, so that they are not all in memory at once.
      taken.push_back(value.constant() ? value.constant()->load() : tensors[value.id()]);
      if (--reads_left[value.id()] == 0) tensors[value.id()] = {};
    }
    return taken;
  };
  store(graph.inputs(), inputs);
  for (const Node* node : graph.nodes())
    if (!node->as<Constant>()) store(node->outputs(), run_reference(*node, take(node->inputs()), session));
  return take(graph.outputs());
}

Tensors run_decomposed(const Op& op, const Frame& frame) {
  Graph graph;
  for (size_t k = 0; k < frame.in.size(); ++k)
    graph.add_input({frame.in[k].dtype(), shape_of(frame.in[k].sizes()),
                     frame.in_types.empty() ? nullptr : frame.in_types[k].encoding});
  graph.set_outputs(op.decompose(graph.inputs()));
  return interpret(graph, frame.in, frame.session);
}

Tensors run_body(const Graph& body, const Tensors& inputs, Session& session) {
  return session.run_body ? session.run_body(body, inputs) : interpret(body, inputs, session);
}

Bindings bind_sizes(const Types& types, const Tensors& inputs, const std::vector<std::string>& names) {
  require(inputs.size() == types.size(), "the model takes {}, not {}", counted(std::ssize(types), "tensor"),
          inputs.size());
  Bindings bindings;
  std::map<std::string, std::string> sources;
  for (size_t k = 0; k < types.size(); ++k) {
    const Tensor& input = inputs[k];
    if (input.dtype() != types[k].dtype || input.rank() != types[k].rank())
      throw Error("input {} is {}, but the model takes {}", names[k], Type{input.dtype(), shape_of(input.sizes())},
                  types[k]);
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      const Size& size = types[k].size(axis);
      const Atom* symbol = size.linear_symbol();
      if (!symbol || bindings.contains(symbol->text)) continue;
      if (input.size(axis) < size.lower() || input.size(axis) > size.upper())
        throw Error("axis {} of input {} has size {}, but the model takes {} {}", axis, names[k], input.size(axis),
                    input.size(axis) < size.lower() ? "at least" : "at most",
                    std::clamp(input.size(axis), size.lower(), size.upper()))
            .help("export the model with a wider range for that axis");
      bindings[symbol->text] = floor_div(input.size(axis) - size.constant(), size.terms()[0].coefficient);
      sources[symbol->text] = fmt::format("axis {} of input {}", axis, names[k]);
    }
  }
  for (size_t k = 0; k < types.size(); ++k)
    for (int64_t axis = 0; axis < types[k].rank(); ++axis) {
      const Size& size = types[k].size(axis);
      if (size.evaluate(bindings) == inputs[k].size(axis)) continue;
      Error error("axis {} of input {} has size {}, but the model takes {}", axis, names[k], inputs[k].size(axis),
                  size.evaluate(bindings));
      if (size.is_static()) throw std::move(error).help("export the model with that axis dynamic, or at that size");
      const std::string& symbol = size.symbols()[0]->text;
      throw std::move(error).note("that axis is {}, and {} makes {} = {}", size, sources[symbol], symbol,
                                  bindings[symbol]);
    }
  return bindings;
}

}  // namespace ptec

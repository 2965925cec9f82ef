// RNN, LSTM and GRU layers, and their cells.
#include <algorithm>

#include "import/call.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// Unrolled steps make one delegate call, but the delegate may pack the weights anew for each.
constexpr int64_t most_unrolled_steps = 128, most_unrolled_weights = 1 << 25;

// One step. The state is the hidden vector and, in an LSTM, the cell vector.
struct Cell {
  std::string_view kind;
  Value weight, bias, projection;  // For the hidden vector. The last two may be null.

  // `driven` is the input's share of the gates.
  Values operator()(Value driven, const Values& state) const {
    const Value fed_back = linear(state[0], weight, bias);
    const Size width = state.back().size(-1);
    const auto part = [&](Value gates, int64_t k, int64_t count = 1) {
      return slice(gates, -1, width * k, width * count);
    };
    if (kind.starts_with("gru")) {
      const Value gates = sigmoid(part(driven, 0, 2) + part(fed_back, 0, 2));
      const Value fresh = tanh(part(driven, 2) + part(gates, 0) * part(fed_back, 2));
      return {(state[0] - fresh) * part(gates, 1) + fresh};
    }
    const Value gates = driven + fed_back;
    if (!kind.starts_with("lstm")) return {kind.starts_with("rnn_relu") ? relu(gates) : tanh(gates)};
    require(state.size() == 2, "it needs a hidden state and a cell state");
    const Value cell = sigmoid(part(gates, 1)) * state[1] + sigmoid(part(gates, 0)) * tanh(part(gates, 2));
    const Value hidden = sigmoid(part(gates, 3)) * tanh(cell);
    return {projection ? linear(hidden, projection) : hidden, cell};
  }
};

// These two take [steps, batch, gates], give the hidden vector of every step, and leave the last state in `state`.
Value unrolled(const Cell& cell, Value driven, Values& state, bool backwards) {
  const int64_t steps = driven.size(0).value();
  Values outputs(steps);
  for (int64_t k = 0; k < steps; ++k) {
    const int64_t step = backwards ? steps - 1 - k : k;
    state = cell(select(driven, 0, step), state);
    outputs[step] = state[0];
  }
  return stack(outputs, 0);
}

Value looped(Cell cell, Value driven, Values& state, bool backwards) {
  Graph& graph = driven.graph();
  const Size steps = driven.size(0);
  const Type sequence = state[0].type().with(Shape{steps, state[0].size(0), state[0].size(1)});
  Values operands{scalar(graph, DType::i64, 0), full(graph, sequence, 0)};
  operands.insert(operands.end(), state.begin(), state.end());
  const Loop op{std::make_shared<Graph>(), std::make_shared<Graph>()};
  Graph &condition = *op.condition, &body = *op.body;
  for (const Value x : operands) body.add_input(x.type());
  const Values carried = body.inputs();
  for (Value* x : {&driven, &cell.weight, &cell.bias, &cell.projection})
    if (*x) *x = body.add_input(operands.emplace_back(*x).type());
  for (const Value x : operands) condition.add_input(x.type());
  for (Graph* part : {&condition, &body}) part->set_origin(graph.origin());
  condition.set_outputs({less(condition.inputs()[0], size_value(condition, steps))});

  const Value step = unsqueeze(backwards ? size_value(body, steps - 1) - carried[0] : carried[0], 0);
  Values next = cell(squeeze(take(driven, 0, step), 0), {carried.begin() + 2, carried.end()});
  next.insert(next.begin(), {carried[0] + 1, put(carried[1], 0, step, next[0])});
  body.set_outputs(next);
  const Values results = graph.add_node(op, operands).outputs();
  state.assign(results.begin() + 2, results.end());
  return results[1];
}

Values layers(Call& c) {
  if (c.overload() == "data")
    throw Error("packed sequences are not supported").help("pass the padded batch, and mask the result");
  const int64_t count = c.integer("num_layers"), directions = c.flag("bidirectional") ? 2 : 1;
  if (const bool drops = c.real("dropout") > 0 && count > 1; c.flag("train") && drops) throw training_mode_error();
  const bool batch_first = c.flag("batch_first"), biased = c.flag("has_biases");
  const Values initial = c.tensors("hx"), parameters = c.tensors("params");
  const int64_t plain = biased ? 4 : 2, each = std::ssize(parameters) / directions / std::max<int64_t>(count, 1);
  require(count > 0 && !initial.empty() && (each == plain || each == plain + 1), "its weights do not fit its layers");

  Value x = batch_first ? transpose(c.self(), 0, 1) : c.self();
  const Size steps = x.size(0);
  std::vector<Values> finals(initial.size());
  for (int64_t layer = 0; layer < count; ++layer) {
    Values outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t index = layer * directions + direction;
      const Value* own = &parameters[index * each];
      const Cell cell{c.name(), own[1], biased ? own[3] : Value(), each > plain ? own[plain] : Value()};
      Values state;
      for (const Value all : initial) state.push_back(select(all, 0, index));
      const bool unrolls = steps.is_static() && steps.value() <= most_unrolled_steps &&
                           ((steps - 1) * cell.weight.type().count()).upper() <= most_unrolled_weights;
      const Value driven = linear(x, own[0], biased ? own[2] : Value());
      outputs.push_back(unrolls ? unrolled(cell, driven, state, direction == 1)
                                : looped(cell, driven, state, direction == 1));
      for (size_t k = 0; k < state.size(); ++k) finals[k].push_back(state[k]);
    }
    x = concat(outputs, -1);
  }
  Values results{batch_first ? transpose(x, 0, 1) : x};
  for (const Values& states : finals) results.push_back(stack(states, 0));
  return results;
}

Values one_step(Call& c) {
  const Values state = c.tensors("hx");
  require(!state.empty(), "its state is missing");
  const Cell cell{c.name(), c.tensor("w_hh"), c.optional("b_hh")};
  return cell(linear(c.self(), c.tensor("w_ih"), c.optional("b_ih")), state);
}

const Importers recurrent_importers{
    {"lstm gru rnn_tanh rnn_relu", layers},
    {"lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", one_step},
};

}  // namespace
}  // namespace ptec::inline importing

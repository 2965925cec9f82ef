// Each head has a state S, [key width, value width]. For each token in turn:
//   S = decay * S;  u = beta * (v - k S);  S = S + k' u;  result = q S
// A span of tokens is done at once, in matrix products, by solving for all of its u together.
#include <bit>

#include "models/blocks/blocks.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

// The work for a token grows with the square of this.
constexpr int64_t longest_span = 128;

// Cut a matrix into halves, quarters and so on. Each element under the diagonal is in the lower left quarter of just
// one block on the diagonal. This has the size of that block there, and 0 elsewhere.
Tensor corner_sizes(int64_t count) {
  std::vector<float> sizes(count * count);
  for (int64_t row = 0; row < count; ++row)
    for (int64_t column = 0; column < row; ++column)
      sizes[row * count + column] = static_cast<float>(2 * std::bit_floor(static_cast<uint64_t>(row ^ column)));
  return Tensor(DType::f32, {1, 1, count, count}).assign(sizes);
}

// The inverse of identity + the part of `a` under its diagonal. The inverses of diagonal blocks are joined in pairs,
// which unlike a series in powers of `a` stays accurate where keys are alike.
Value invert_unit_lower(Value a, Value identity) {
  const Size& count = a.size(-1);
  const Value corners = slice(slice(constant(a.graph(), corner_sizes(count.upper())), 2, 0, count), 3, 0, count);
  Value inverse = identity;
  for (int64_t block = 1; block < count.upper(); block *= 2) {
    const Value corner = a * relu(1 - abs(corners - static_cast<double>(2 * block)));
    inverse = inverse - (block == 1 ? corner : matmul(matmul(inverse, corner), inverse));
  }
  return inverse;
}

struct SpanResults {
  Value results, state;
};

SpanResults delta_rule_span(const DeltaRuleInputs& in, Value positions, Value state) {
  // As constants, these would be taken for weights, and quantized.
  const Value places = cast(positions - select(positions, 0, 0), DType::f32);
  const Value distance = with_rank(unsqueeze(places, 1) - unsqueeze(places, 0), 4);
  const Value up_to = clamp(distance + 1, 0, 1), before = clamp(distance, 0, 1);
  // Each decay is summed by itself, as a difference of running sums would lose the small ones.
  const Value since_start = matmul(up_to, in.log_decay), until_end = matmul(transpose(before, 2, 3), in.log_decay);
  const Value between = exp(matmul(up_to, in.log_decay * before)) * up_to;
  const Value carried = exp(since_start), over_span = exp(slice(since_start + until_end, 2, 0, 1));

  const auto against_keys = [&](Value x) { return add_op(MatMul{true}, {x, in.keys}) * between; };
  const Value solver = invert_unit_lower(against_keys(in.keys) * in.beta, up_to - before);
  const Value updates = matmul(solver, (in.values - matmul(in.keys, state) * carried) * in.beta);
  return {.results = matmul(in.queries, state) * carried + matmul(against_keys(in.queries), updates),
          .state = state * over_span + matmul(transpose(in.keys, 2, 3), updates * exp(until_end))};
}

SpanResults delta_rule_in_spans(const DeltaRuleInputs& in, Value state) {
  Graph& graph = state.graph();
  const Size count = in.values.size(2), span = Size::symbol(fmt::format("span{}", graph.node_limit()), 1, longest_span);
  enum Place : uint8_t { done, results, memory, queries, keys, values, log_decay, beta };
  const Values last = add_loop(
      {scalar(graph, DType::i64, 0), in.values, state, in.queries, in.keys, in.values, in.log_decay, in.beta},
      [&](const Values& x) { return less(x[done], size_value(x[done].graph(), count)); },
      [&](const Values& x) {
        Graph& body = x[done].graph();
        const Value length = minimum(size_value(body, count) - x[done], static_cast<double>(longest_span));
        body.add_node(DefineSize{span}, {length});
        const Value rows = iota(body, span) + x[done];
        const auto part = [&](Place k) { return take(x[k], 2, rows); };
        const SpanResults next =
            delta_rule_span({part(queries), part(keys), part(values), part(log_decay), part(beta)}, rows, x[memory]);
        return Values{x[done] + length, put(x[results], 2, rows, next.results), next.state};
      });
  return {.results = last[results], .state = last[memory]};
}

}  // namespace

Value gated_delta_rule(DecoderContext& decoder, const std::string& module, const DeltaRuleInputs& inputs) {
  decoder.enter(module, "gated_delta_rule");
  const std::string name = module + ".recurrent_state";
  const Value state =
      read_recurrent_state(decoder, name, fixed(inputs.values.type().with_size(2, inputs.keys.size(3)).shape));
  const SpanResults all = inputs.values.size(2).upper() <= longest_span
                              ? delta_rule_span(inputs, decoder.positions, state)
                              : delta_rule_in_spans(inputs, state);
  write_recurrent_state(decoder, name, all.state);
  return all.results;
}

}  // namespace ptec::inline models

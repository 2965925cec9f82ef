#include "backends/xnnpack/conv_forms.h"

#include <algorithm>

#include "backends/xnnpack/exact_zeros.h"
#include "backends/xnnpack/winograd.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "ops/shape.h"

namespace ptec::xnnpack {
namespace {

// The model is no more exact than this share of a layer's cost.
constexpr double least_saving = 0.08;
// A form may not make a value larger than this, unless the layer has one already. Phones are short of memory too.
constexpr uint64_t most_temporary_bytes = 16 << 20;

Value filter_as(const Node& conv, const Op& op) {
  return conv.graph().add(Constant::derive(op, {*conv.input(1).constant()}));
}

Value product_with_filter(const Node& conv, Value rows) {
  const Value weight = filter_as(conv, Reshape{{conv.input(1).size(0), rows.size(-1)}});
  return linear(rows, weight, conv.inputs().size() == 3 ? conv.input(2) : Value());
}

// Windows that do not overlap are rows of a matrix already, but for their order.
Value as_product_of_patches(const Node& conv) {
  const Window& w = conv.as<Conv>()->window;
  const Ints in = fixed(conv.input().shape()), out = fixed(conv.output().shape()),
             filter = fixed(conv.input(1).shape());
  if (w.stride != Ints{filter[1], filter[2]} || w.dilation != Ints{1, 1} || w.padded() || filter[1] * filter[2] == 1 ||
      in[1] != out[1] * filter[1] || in[2] != out[2] * filter[2])
    return {};
  const Value patches =
      permute(reshape(conv.input(), {in[0], out[1], filter[1], out[2], filter[2] * in[3]}), {0, 1, 3, 2, 4});
  return product_with_filter(conv, flatten(patches, 3));
}

// Each pixel gets the channels of its whole window (im2col).
Value as_product_of_windows(const Node& conv) {
  const Window& w = conv.as<Conv>()->window;
  const Ints filter = fixed(conv.input(1).shape());
  if (w.stride != Ints{1, 1} || filter[1] * filter[2] == 1) return {};
  Value x = w.padded() ? w.pad(conv.input(), 0) : conv.input();
  for (const int64_t axis : {2, 1}) {
    Values shifted;
    for (int64_t tap = 0; tap < filter[axis]; ++tap)
      shifted.push_back(slice(x, axis, tap * w.dilation[axis - 1], conv.output().size(axis)));
    if (shifted.size() > 1) x = concat(shifted, 3);
  }
  return product_with_filter(conv, x);
}

// The pixels of one stride along a row become one pixel, at no cost. A kernel's inner loop over three channels is then
// over six or more, and it has fewer taps to set up.
Value with_stride_in_channels(const Node& conv) {
  Conv op = *conv.as<Conv>();
  Window& w = op.window;
  const Ints in = fixed(conv.input().shape()), filter = fixed(conv.input(1).shape());
  const int64_t stride = w.stride[1];
  if (stride == 1 || w.dilation[1] != 1 || in[2] % stride != 0 || filter[2] == 1) return {};
  const int64_t before = ceil_div(w.before[1], stride), zeros = before * stride - w.before[1];
  const int64_t taps = ceil_div(zeros + filter[2], stride);
  const int64_t after = conv.output().size(2).value() + taps - 1 - before - in[2] / stride;
  if (after < 0) return {};
  const Pad to_whole_taps{.before = {0, 0, zeros, 0}, .after = {0, 0, taps * stride - zeros - filter[2], 0}};
  Constant padded = *conv.input(1).constant();
  if (taps * stride != filter[2]) padded = Constant::derive(to_whole_taps, {padded});
  w.stride[1] = 1;
  w.before[1] = before;
  w.after[1] = after;
  Values inputs = conv.inputs();
  inputs[0] = reshape(inputs[0], {in[0], in[1], in[2] / stride, stride * in[3]});
  inputs[1] = conv.graph().add(Constant::derive(Reshape{{filter[0], filter[1], taps, stride * in[3]}}, {padded}));
  return add_op(op, inputs);
}

struct Form {
  Value (*make)(const Node& conv);
  bool is_exact = true;
};
constexpr Form forms[] = {{as_product_of_patches},
                          {as_product_of_windows},
                          {with_stride_in_channels},
                          {[](const Node& conv) { return winograd(conv, 2); }, false},
                          {[](const Node& conv) { return winograd(conv, 4); }, false}};

bool has_other_forms(const Node& node) {
  const auto* op = node.as<Conv>();
  if (!op || op->transposed || op->groups != 1 || op->window.rank() != 2 || !op->window.channels_last) return false;
  const Constant* filter = node.input(1).constant();
  // A shared filter would be stored in both forms, and a narrow one as f32.
  return filter && product(filter->type().shape, 1, 3) != 1 && node.input(1).uses().size() == 1 &&
         !quantized_source(*filter) && !filter->operand_of(Cast::info) && node.input().dtype() == DType::f32 &&
         node.input().type().is_static();
}

double constant_bytes(const Graph& graph) {
  double bytes = 0;
  for (const Node* node : graph.nodes())
    if (node->as<Constant>() && !quantized_source(node->output()))
      bytes += static_cast<double>(node->output().type().largest_bytes());
  return bytes;
}

struct Candidate {
  Node* conv;
  const Form* form;
  double saving, extra_bytes;
};

// Throws if XNNPACK does not take the convolution, or some piece of the form.
std::optional<Candidate> try_form(Node& conv, const Form& form, const CostModel& model) {
  Graph alone;
  Values inputs = conv.inputs();
  for (Value& x : inputs) x = x.constant() ? alone.add(*x.constant()) : alone.add_input(x.type());
  Node& copy = alone.add_node(conv.op(), inputs);
  const double plain_bytes = constant_bytes(alone);
  const Value result = form.make(copy);
  if (!result) return std::nullopt;
  const double plain_cost = model.of(plan(copy));
  const uint64_t most_bytes =
      std::max({most_temporary_bytes, conv.input().type().largest_bytes(), conv.output().type().largest_bytes()});
  alone.set_outputs({result});
  alone.erase_if_dead(copy);
  double cost = 0;
  for (const Node* piece : alone.nodes()) {
    if (piece->as<Constant>()) continue;
    if (piece->output().type().largest_bytes() > most_bytes) return std::nullopt;
    cost += model.of(plan(*piece));
  }
  if (cost > plain_cost * (1 - least_saving)) return std::nullopt;
  return Candidate{&conv, &form, plain_cost - cost, std::max(constant_bytes(alone) - plain_bytes, 0.0)};
}

std::vector<Candidate> candidates_in(const Graph& graph, const CostModel& model) {
  std::vector<Candidate> candidates;
  const std::set<const Node*> exact = needing_exact_zeros(graph);
  for (Node* node : graph.nodes()) {
    if (!has_other_forms(*node)) continue;
    for (const Form& form : forms) try {
        if (!form.is_exact && exact.contains(node)) continue;
        if (const std::optional<Candidate> found = try_form(*node, form, model)) candidates.push_back(*found);
      } catch (const Error&) {
        continue;
      }
  }
  return candidates;
}

}  // namespace

bool choose_conv_forms(Graph& graph, const CostModel& model, double budget) {
  std::vector<Candidate> candidates = candidates_in(graph, model);
  // Those that save most for each byte come first. A later one takes a layer over if it saves more in all.
  std::ranges::stable_sort(candidates, std::greater<>(),
                           [](const Candidate& each) { return each.saving / (each.extra_bytes + 1); });
  double spare_bytes = budget * constant_bytes(graph);
  std::map<int, Candidate> chosen;
  for (const Candidate& candidate : candidates) {
    const auto earlier = chosen.find(candidate.conv->id());
    const Candidate now = earlier == chosen.end() ? Candidate{} : earlier->second;
    if (candidate.saving <= now.saving || candidate.extra_bytes - now.extra_bytes > spare_bytes) continue;
    spare_bytes -= candidate.extra_bytes - now.extra_bytes;
    chosen[candidate.conv->id()] = candidate;
  }
  for (const auto& [id, candidate] : chosen) {
    graph.insert_before(*candidate.conv);
    graph.replace(*candidate.conv, {candidate.form->make(*candidate.conv)});
  }
  return !chosen.empty();
}

}  // namespace ptec::xnnpack

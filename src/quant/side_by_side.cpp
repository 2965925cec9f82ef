#include "quant/side_by_side.h"

#include <algorithm>

#include "ops/control.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/shape.h"
#include "ops/state.h"
#include "quant/calibrate.h"

namespace ptec::inline quant {
namespace {

// By value: whether it differs from one copy to the next.
std::vector<bool> depends_on_text(const Graph& decoder) {
  std::vector<bool> depends(decoder.value_limit());
  depends[decoder.inputs()[0].id()] = true;
  for (const Node* node : decoder.nodes()) {
    const bool differs =
        node->as<ReadState>() || std::ranges::any_of(node->inputs(), [&](Value x) { return depends[x.id()]; });
    for (const Value y : node->outputs()) depends[y.id()] = differs;
  }
  return depends;
}

Op with_own_state(const Op& op, int64_t copy) {
  const auto renamed = [&](auto state) {
    state.name = fmt::format("{}/{}", copy, state.name);
    return Op(state);
  };
  if (const auto* read = op.as<ReadState>()) return renamed(*read);
  if (const auto* write = op.as<WriteState>()) return renamed(*write);
  return op;
}

class Copier {
 public:
  Copier(const Graph& decoder, int64_t copies) : decoder_(decoder), differs_(depends_on_text(decoder)) {
    const bool sizes_differ = std::ranges::any_of(decoder.nodes(), [&](const Node* node) {
      return (node->as<Nonzero>() || node->as<DefineSize>()) && differs_[node->input().id()];
    });
    result_.copies = sizes_differ ? 1 : copies;
    values_.assign(result_.copies, Values(decoder.value_limit()));
  }

  SideBySide run() {
    Graph& graph = *result_.graph;
    const Value tokens = decoder_.inputs()[0], positions = decoder_.inputs()[1];
    const Value shared_positions = graph.add_input(positions.type());
    for (Values& copy : values_) {
      copy[positions.id()] = shared_positions;
      copy[tokens.id()] = graph.add_input(tokens.type());
    }
    for (const Node* node : decoder_.nodes()) {
      graph.set_origin(*node);
      if (node->as<Linear>() && is_layer(*node) && differs_[node->input().id()])
        add_layer(*node);
      else if (node->as<Take>() && is_layer(*node) && differs_[node->input(1).id()])
        add_lookup(*node);
      else
        add_other(*node);
    }
    Values outputs;
    for (const Values& copy : values_) outputs.push_back(copy[decoder_.outputs()[0].id()]);
    for (const auto& [value, stacked] : stacked_) {
      outputs.push_back(stacked.rows);
      result_.readers.push_back(stacked.readers);
    }
    graph.set_outputs(outputs);
    return result_;
  }

 private:
  Values operands(const Node& node, int64_t copy) const {
    Values found;
    for (const Value x : node.inputs()) found.push_back(values_[copy][x.id()]);
    return found;
  }

  void add_layer(const Node& layer) {
    const Value x = layer.input();
    const Size rows = product(x.shape(), 0, x.rank() - 1);
    Stacked& stacked = stacked_[x.id()];
    stacked.readers.push_back(&layer);
    if (!stacked.rows) {
      Values parts;
      for (const Values& copy : values_) parts.push_back(reshape(copy[x.id()], {rows, x.size(-1)}));
      stacked.rows = concat(parts, 0);
    }
    Values inputs = operands(layer, 0);
    inputs[0] = stacked.rows;
    const Value all = add_op(layer.op(), inputs);
    for (int64_t copy = 0; copy < result_.copies; ++copy)
      values_[copy][layer.output().id()] = reshape(slice(all, 0, rows * copy, rows), layer.output().shape());
  }

  // The engine keeps a table for each lookup.
  void add_lookup(const Node& lookup) {
    Values indices;
    for (const Values& copy : values_) indices.push_back(copy[lookup.input(1).id()]);
    const Value all = add_op(lookup.op(), {values_[0][lookup.input().id()], stack(indices, 0)});
    for (int64_t copy = 0; copy < result_.copies; ++copy) values_[copy][lookup.output().id()] = select(all, 0, copy);
  }

  void add_other(const Node& node) {
    const bool differs = node.as<ReadState>() || node.as<WriteState>() ||
                         std::ranges::any_of(node.inputs(), [&](Value x) { return differs_[x.id()]; });
    Values results;
    for (int64_t copy = 0; copy < result_.copies; ++copy) {
      if (copy == 0 || differs)
        results = result_.graph->add_node(with_own_state(node.op(), copy), operands(node, copy)).outputs();
      for (size_t k = 0; k < results.size(); ++k) values_[copy][node.output(k).id()] = results[k];
    }
  }

  struct Stacked {
    Value rows;
    std::vector<const Node*> readers;
  };

  const Graph& decoder_;
  std::vector<bool> differs_;
  SideBySide result_;
  std::vector<Values> values_;      // By copy, and by the decoder's value.
  std::map<int, Stacked> stacked_;  // By the decoder's value.
};

}  // namespace

SideBySide side_by_side(const Graph& decoder, int64_t copies) { return Copier(decoder, copies).run(); }

}  // namespace ptec::inline quant

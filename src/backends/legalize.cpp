#include "backends/legalize.h"

#include <algorithm>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/quantize.h"
#include "passes/passes.h"

namespace ptec::inline backends {
namespace {

// Deeper than any real chain of lowerings. It ends those that lead back to where they started.
constexpr int deepest = 10;

// PyTorch's half kernels work in f32 inside, so the pieces do too. Layers with weights round no more when split.
Values decomposed(Node& node) {
  Values inputs = node.inputs();
  if (!node.op().has(moves_data) && !node.as<Conv>() && !node.as<Linear>())
    std::ranges::transform(inputs, inputs.begin(), widen);
  Values pieces = node.op().decompose(inputs);
  for (size_t k = 0; k < pieces.size(); ++k) pieces[k] = cast(pieces[k], node.output(k).dtype());
  return pieces;
}

class Legalizer {
 public:
  Legalizer(const Backend& backend, const Backend* fallback) : backend_(backend), fallback_(fallback) {}

  bool run(Graph& graph, int depth = 0) const {
    bool changed = false;
    for (Node* node : graph.nodes()) {
      if (node->erased() || node->op().has(fallback_ ? opaque | kept_whole : opaque) || backend_.takes(*node)) continue;
      // Its levels need more digits than f16 has.
      if (node->as<Quantize>() && backend_.half_floats) continue;
      const Body pieces = depth < deepest ? best_form(*node, depth) : nullptr;
      if (!pieces) continue;
      graph.insert_before(*node);
      graph.replace(*node, graph.splice(*pieces, node->inputs()));
      changed = true;
    }
    return changed;
  }

 private:
  Body best_form(const Node& node, int depth) const {
    for (const Rule& lowering : backend_.lowerings)
      if (Body pieces = attempt(node, lowering, depth); pieces && pays(*pieces)) return pieces;
    Body pieces = node.op().info().decompose ? attempt(node, decomposed, depth) : nullptr;
    return pieces && (pays(*pieces) || (fallback_ && !fallback_->takes(node))) ? pieces : nullptr;
  }

  // What `rule` makes of the node, itself legalized, as a graph with the node's inputs. Null if it does not apply.
  Body attempt(const Node& node, const Rule& rule, int depth) const {
    auto graph = std::make_shared<Graph>();
    graph->set_origin(node);
    Values inputs;
    for (const Value x : node.inputs()) {
      const Value input = graph->add_input(x.type());
      inputs.push_back(x.constant() ? graph->add(*x.constant()) : input);
    }
    const Values results = rule(graph->add_node(node.op(), inputs));
    if (results.empty()) return nullptr;
    graph->set_outputs(results);
    simplify.run(*graph);
    fold_broadcasts.run(*graph);
    run(*graph, depth + 1);
    return graph;
  }

  bool pays(const Graph& pieces) const {
    double arithmetic = 0, left = 0;
    bool all = true;
    for (const Node* piece : pieces.nodes()) {
      const bool taken = backend_.takes(*piece) || is_alias(*piece);
      all &= taken;
      if (!taken)
        left += work(*piece);
      else if (!piece->op().has(moves_data) && !piece->as<Cast>())
        arithmetic += work(*piece);
    }
    return all || (fallback_ && arithmetic > 2 * left);
  }

  const Backend& backend_;
  const Backend* fallback_;
};

}  // namespace

bool legalize_for(Graph& graph, const Backend& backend, const Backend& fallback) {
  return Legalizer(backend, &fallback).run(graph);
}

bool legalize_fully(Graph& graph, const Backend& backend) {
  const bool changed = Legalizer(backend, nullptr).run(graph);
  std::vector<std::pair<Origin, Error>> refusals;
  for (const Node* node : graph.nodes())
    if (const std::optional<Error> reason = backend.refusal(*node)) refusals.emplace_back(node->origin(), *reason);
  if (!refusals.empty()) throw summarize(refusals, "the ExecuTorch runtime cannot run");
  return changed;
}

}  // namespace ptec::inline backends

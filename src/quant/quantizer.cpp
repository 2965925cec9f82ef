// Applies a scheme, measures what it costs, and raises layers until a target is met.
#include "quant/quantizer.h"

#include <algorithm>
#include <cmath>

#include "base/process.h"
#include "base/stopwatch.h"
#include "engine/executor.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "quant/npu/placing.h"
#include "quant/schemes.h"

namespace ptec::inline quant {
namespace {

std::vector<const TechniqueInfo*> chosen_techniques(const QuantizerOptions& options) {
  std::vector<const TechniqueInfo*> chosen;
  for (const TechniqueInfo* technique : all_techniques()) {
    if (std::ranges::count(options.without, technique->name) > 0) continue;
    if (options.same_weights_for_any_samples && technique->changes_weights) continue;
    chosen.push_back(technique);
  }
  return chosen;
}

class Quantizer {
 public:
  Quantizer(Graph& graph, const Statistics& statistics, const Samples& samples, const EncodingRules& rules,
            const QuantizerOptions& options)
      : graph_(graph),
        statistics_(statistics),
        samples_(samples),
        rules_(rules),
        options_(options),
        applier_(graph, statistics, rules, options.ranges, chosen_techniques(options)),
        layers_(assign_precisions(graph, rules, options)) {}

  QuantizerResult run() {
    const std::optional<double> least_snr = options_.least_snr;
    Body quantized = applier_.apply(as_asked());
    const Stopwatch watch;
    take_reference();
    Figures figures = measure(*quantized, measured());
    Assignment assignment = as_asked();
    while (least_snr && worst_snr(figures) < *least_snr && !assignment.layers.empty())
      assignment = raise(assignment, *least_snr, figures);
    if (least_snr && worst_snr(figures) < *least_snr && rules_.throughout) {
      assignment.least_bits = 16;
      figures = measure(assignment, measured());
    }
    if (options_.repairs) {
      const ErrorGoal goal{.quantized = true, .weight_bits = fewest_weight_bits(), .sparing = options_.sparing};
      figures = place_by_error(graph_, figures, goal, [&] { return measure(without_placed(assignment), measured()); });
      assignment = without_placed(assignment);
    }
    if (least_snr || options_.repairs) quantized = applier_.apply(assignment);

    QuantizerResult result{.graph = quantized,
                           .float_ops = applier_.float_ops(assignment),
                           .figures = figures,
                           .measured_samples = measured()};
    const std::map<int, double> local = measured() > 0 ? measure_layers(assignment) : std::map<int, double>();
    for (auto [node, layer] : layers_) {
      const Precision final = assignment.layers.contains(node->id()) ? assignment.layers[node->id()] : Precision{};
      if (node->placement() != Placement::anywhere)
        layer.reason = node->origin().placement.reason;
      else if (final != layer.precision)
        layer.reason = fmt::format("it was raised to reach {} dB", least_snr.value());
      layer.precision = final;
      layer.snr = local.contains(node->id()) ? local.at(node->id()) : INFINITY;
      result.layers.push_back(layer);
    }
    result.measuring_seconds = watch.seconds();
    return result;
  }

 private:
  Assignment as_asked() const {
    Assignment assignment{.least_bits = scheme_precision(options_.scheme).activation_bits};
    for (const auto& [node, layer] : layers_)
      if (layer.precision != Precision{}) assignment.layers[node->id()] = layer.precision;
    return without_placed(assignment);
  }

  Assignment without_placed(Assignment assignment) const {
    for (const auto& [node, layer] : layers_)
      if (node->placement() != Placement::anywhere) assignment.layers.erase(node->id());
    return assignment;
  }

  int fewest_weight_bits() const {
    int bits = 16;
    for (const auto& [node, layer] : layers_) bits = std::min(bits, layer.precision.weight_bits);
    return bits;
  }

  void take_reference() {
    const size_t count = std::min(samples_.count, samples_.measured);
    if (options_.reference)
      reference_ = *options_.reference;
    else if (!statistics_.outputs.empty())
      reference_.emplace(graph_, samples_, statistics_.outputs);
    else if (count > 0)
      reference_.emplace(graph_, samples_, run_samples(graph_, samples_, count));
  }
  size_t measured() const { return reference_ ? reference_->size() : 0; }

  Figures measure(const Assignment& assignment, size_t count) { return measure(*applier_.apply(assignment), count); }
  Figures measure(const Graph& quantized, size_t count) {
    if (!reference_) return {};
    if (rules_.npu) return figures_on_npu(quantized, *rules_.npu, *reference_, samples_, count, options_.wary);
    return reference_->figures(run_samples(quantized, samples_, count));
  }

  // The ops around it have 16 bits, if they are quantized at all, and so add next to nothing.
  Figures measure_alone(const Node& layer, const Precision& precision) {
    return measure(Assignment{.layers = {{layer.id(), precision}}, .least_bits = 16}, 1);
  }

  std::map<int, double> measure_layers(const Assignment& assignment) {
    std::map<int, Tensor> quantized;
    std::map<int, double> snr;
    const Tensors inputs = samples_.load(0);
    Session session;
    ptec::bind(session, graph_, inputs);
    Executor(graph_, 0, [&](Value x, const Tensor& data) {
      allow_interrupt();
      if (const auto waiting = quantized.extract(x.producer().id())) {
        Noise noise;
        noise.add(data, waiting.mapped());
        snr[waiting.key()] = noise.decibels();
      }
      for (const auto& [user, input] : x.uses()) {
        if (!assignment.layers.contains(user->id())) continue;
        Session alone{session.sizes};
        quantized[user->id()] =
            Executor(*applier_.apply_alone(*user, assignment.layers.at(user->id())), 1).run({data}, alone)[0];
      }
    }).run(inputs, session);
    return snr;
  }

  // Raises by one step as few layers as reach the target, or else all of them. Those go first that put the most
  // noise into the outputs for their size.
  Assignment raise(const Assignment& assignment, double target, Figures& figures) {
    std::vector<std::pair<double, const Node*>> ranked;
    for (const auto& [node, layer] : layers_) {
      if (!assignment.layers.contains(node->id())) continue;
      const Precision now = assignment.layers.at(node->id()), next = raised(*node, now, rules_);
      const double noise = std::pow(10, -worst_snr(measure_alone(*node, now)) / 10);
      // Giving up quantized activations costs time, which counts like one more bit for each weight.
      const auto cost =
          static_cast<double>(weight_of(*node).type().count().value() * (next.weight_bits - now.weight_bits + 1));
      ranked.emplace_back(noise / cost, node);
      samples_.progress("ranking layers", ranked.size(), assignment.layers.size());
    }
    std::ranges::stable_sort(ranked, std::greater<>(), [](const auto& entry) { return entry.first; });
    // Float is the last resort, as it is four times the size.
    const auto stays_small = [&](const auto& entry) {
      return raised(*entry.second, assignment.layers.at(entry.second->id()), rules_) != Precision{};
    };
    const auto with_first = [&](size_t count) {
      Assignment changed = assignment;
      for (const auto& [score, node] : std::span(ranked).first(count)) {
        const Precision next = raised(*node, assignment.layers.at(node->id()), rules_);
        if (next == Precision{})
          changed.layers.erase(node->id());
        else
          changed.layers[node->id()] = next;
      }
      return changed;
    };
    if (std::ranges::any_of(ranked, stays_small)) {
      const auto all = ranked;
      std::erase_if(ranked, std::not_fn(stays_small));
      if (worst_snr(measure(with_first(ranked.size()), measured())) < target) ranked = all;
    }
    size_t too_few = 0, enough = ranked.size();
    figures = measure(with_first(enough), measured());
    while (worst_snr(figures) >= target && enough - too_few > 1) {
      const size_t middle = (too_few + enough) / 2;
      const Figures tried = measure(with_first(middle), measured());
      if (worst_snr(tried) >= target) {
        figures = tried;
        enough = middle;
      } else {
        too_few = middle;
      }
    }
    return with_first(enough);
  }

  Graph& graph_;
  const Statistics& statistics_;
  const Samples& samples_;
  const EncodingRules& rules_;
  const QuantizerOptions& options_;
  Applier applier_;
  std::vector<std::pair<const Node*, QuantizerResult::Layer>> layers_;
  std::optional<Reference> reference_;
};

}  // namespace

std::vector<std::string> technique_names() {
  std::vector<std::string> names;
  for (const TechniqueInfo* technique : all_techniques()) names.emplace_back(technique->name);
  return names;
}

Wanted wanted_statistics(const Graph& graph, const QuantizerOptions& options) {
  const bool convolves = std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->as<Conv>(); });
  Wanted wanted;
  const auto add = [&](const std::string& scheme) {
    const Precision precision = scheme_precision(scheme);
    wanted.histograms |= precision.activations == Precision::calibrated && (convolves || scheme != "int8");
    for (const TechniqueInfo* technique : chosen_techniques(options))
      wanted.hessians |= technique->needs_hessian(precision);
  };
  add(options.scheme);
  for (const auto& [pattern, scheme] : options.exceptions) add(scheme);
  return wanted;
}

QuantizerResult quantize(Graph& graph, const Statistics& statistics, const Samples& samples, const EncodingRules& rules,
                         const QuantizerOptions& options) {
  return Quantizer(graph, statistics, samples, rules, options).run();
}

}  // namespace ptec::inline quant

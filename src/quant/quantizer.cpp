// Applies a scheme, measures what it costs, and raises layers until a target is met.
#include "quant/quantizer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/stopwatch.h"
#include "ops/conv.h"
#include "quant/schemes.h"
#include "quant/stored_bytes.h"
#include "quant/tuner.h"

namespace ptec::inline quant {
namespace {

// In multiply-adds. Such a model runs in under a millisecond anywhere, so its accuracy counts for more than its speed.
constexpr double small_model_work = 2e7;
// The layers of a larger model are ranked only if its figure is poor, as that takes a few dozen runs.
constexpr double quickly_ranked_work = 1e8, poor_snr = 12;

std::vector<const TechniqueInfo*> chosen_techniques(const QuantizerOptions& options, bool may_fit_samples = true) {
  std::vector<const TechniqueInfo*> chosen;
  for (const TechniqueInfo* technique : all_techniques()) {
    if (std::ranges::count(options.without, technique->name) > 0) continue;
    if (options.same_weights_for_any_samples && technique->changes_weights) continue;
    if (may_fit_samples || !technique->fits_samples) chosen.push_back(technique);
  }
  return chosen;
}

double snr_of_noise(double share) { return -10 * std::log10(share); }

class Quantizer {
 public:
  Quantizer(const Graph& graph, const Fitting& fitting, const EncodingRules& rules, const QuantizerOptions& options)
      : graph_(graph),
        rules_(rules),
        options_(options),
        program_(graph, fitting.statistics, rules, options.ranges, chosen_techniques(options),
                 options.is_language_model),
        layers_(assign_precisions(graph, rules, options)) {
    if (fitting.trial || fitting.has_one_sample)
      trial_.emplace(graph, fitting.trial ? *fitting.trial : fitting.statistics, rules, options.ranges,
                     chosen_techniques(options, !fitting.has_one_sample), options.is_language_model);
  }

  QuantizerResult run(const Evaluator* evaluator) {
    JudgedMix mix{as_asked()};
    LayerNoise noise;
    // The program keeps these weights, unless their layers are raised. Quantizing them is no part of measuring.
    program_.apply(mix.assignment);
    const Stopwatch watch;
    if (evaluator) {
      const Tuner tuner(graph_, trial_ ? *trial_ : program_, rules_, *evaluator, options_.is_language_model);
      mix = tune(tuner, tuner.judge(mix.assignment));
      if (options_.max_bytes != 0 || options_.spare_bytes > 0) mix = fill(tuner, mix);
      const bool ranked =
          tuner.sample_work() < quickly_ranked_work || worst_snr(mix.evaluation.figures, Figure::number) < poor_snr;
      if (options_.describes_layers) noise = tuner.noise_of(mix, ranked);
    }
    result_.measuring_seconds = watch.seconds();
    result_.graph = program_.apply(mix.assignment);
    result_.float_ops = program_.float_ops(mix.assignment);
    result_.evaluation = mix.evaluation;
    for (const auto& [node, layer] : layers_) describe(*node, layer, mix.assignment, noise);
    return result_;
  }

 private:
  JudgedMix tune(const Tuner& tuner, JudgedMix mix) {
    const std::optional<Goal> asked = asked_goal(options_.least_snr, options_.targets, mix.evaluation);
    if (asked) {
      if (!asked->is_met_by(mix.evaluation)) mix = tuner.raise(mix, *asked);
      mix = repaired(tuner, mix);
      result_.raised_for = asked->purpose;
      result_.misses_goal = !asked->is_met_by(mix.evaluation);
      return mix;
    }
    mix = repaired(tuner, mix);
    const std::optional<Goal> recovery = recovery_goal(mix.evaluation, usual_noise(tuner));
    if (!recovery) return mix;
    result_.raised_for = recovery->purpose;
    const JudgedMix raised = tuner.raise(mix, *recovery);
    return recovery->is_met_by(raised.evaluation) ? raised : mix;
  }

  JudgedMix fill(const Tuner& tuner, const JudgedMix& start) {
    const bool has_size = options_.max_bytes != 0;
    const double used = stored_bytes(*program_.apply(start.assignment), rules_) + options_.other_bytes;
    const double room = has_size ? static_cast<double>(options_.max_bytes) - used : options_.spare_bytes;
    const double offered = std::min(room, tuner.most_bytes_to_spend(start.assignment) * 1.01) * options_.thrift;
    if (offered <= 0) return start;
    const auto [mix, spent] = tuner.spend(start, offered);
    result_.spent_bytes = spent;
    if (spent == 0) return start;
    const std::string purpose = has_size ? fmt::format("to make the most of {}", human_bytes(options_.max_bytes))
                                         : "to gain the most from 8 bits";
    result_.raised_for += result_.raised_for.empty() ? purpose : ", and " + purpose;
    return repaired(tuner, mix);
  }

  JudgedMix repaired(const Tuner& tuner, const JudgedMix& mix) {
    if (!options_.repair) return mix;
    const auto placements = [&] {
      std::vector<Placement::Kind> all;
      for (const Node* node : graph_.nodes()) all.push_back(node->placement());
      return all;
    };
    const std::vector<Placement::Kind> before = placements();
    options_.repair([&] { return program_.apply(without_placed(mix.assignment)); }, fewest_weight_bits());
    return placements() == before ? mix : tuner.judge(without_placed(mix.assignment));
  }

  UsualNoise usual_noise(const Tuner& tuner) const {
    if (fewest_weight_bits() < 8) return UsualNoise::much;
    return options_.recovers_small_models && tuner.sample_work() < small_model_work ? UsualNoise::little
                                                                                    : UsualNoise::some;
  }

  void describe(const Node& node, QuantizerResult::Layer layer, const Assignment& assignment, const LayerNoise& noise) {
    const int id = node.id();
    const Precision final = assignment.layers.contains(id) ? assignment.layers.at(id) : Precision{};
    if (node.placement() != Placement::anywhere) {
      layer.reason = node.origin().placement.reason;
    } else if (final != layer.precision) {
      layer.reason = "it was raised " + result_.raised_for;
      ++result_.raised_layers;
    }
    layer.precision = final;
    layer.snr = noise.local.contains(id) ? snr_of_noise(noise.local.at(id).front()) : INFINITY;
    if (noise.in_outputs.contains(id)) layer.output_snr = snr_of_noise(noise.in_outputs.at(id));
    result_.layers.push_back(layer);
  }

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

  const Graph& graph_;
  const EncodingRules& rules_;
  const QuantizerOptions& options_;
  Applier program_;
  std::optional<Applier> trial_;
  std::vector<std::pair<const Node*, QuantizerResult::Layer>> layers_;
  QuantizerResult result_;
};

}  // namespace

std::vector<std::string> technique_names() {
  std::vector<std::string> names;
  for (const TechniqueInfo* technique : all_techniques()) names.emplace_back(technique->name);
  return names;
}

Wanted wanted_statistics(const Graph& graph, const QuantizerOptions& options) {
  const bool convolves = std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->as<Conv>(); });
  // A language model's rounding errors add up over dozens of layers, so it gets every technique at any precision.
  Wanted wanted{.hessians = options.is_language_model};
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

double least_bytes(const Graph& graph, const EncodingRules& rules, const QuantizerOptions& options) {
  double bytes = 0;
  std::set<int> counted;
  for (const auto& [node, layer] : assign_precisions(graph, rules, options))
    if (is_layer(*node) && !quantized_source(weight_of(*node)) && counted.insert(weight_of(*node).id()).second)
      bytes += stored_bytes(*node, layer.precision, rules);
  return bytes;
}

QuantizerResult quantize(const Graph& graph, const Fitting& fitting, const Evaluator* evaluator,
                         const EncodingRules& rules, const QuantizerOptions& options) {
  return Quantizer(graph, fitting, rules, options).run(evaluator);
}

}  // namespace ptec::inline quant

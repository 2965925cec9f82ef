#include "quant/tuner.h"

#include <algorithm>
#include <set>

#include "ops/index.h"
#include "passes/work.h"
#include "quant/schemes.h"
#include "quant/stored_bytes.h"

namespace ptec::inline quant {
namespace {

// Ranking may take this many multiply-adds, within these numbers of runs and samples.
constexpr double most_ranking_work = 4e11, work_for_further_samples = 1e8;
constexpr double fewest_ranking_runs = 16, most_ranking_runs = 48, most_ranking_samples = 4;
// A divergence is mostly that of a few positions, so it takes this many to be steady.
constexpr int64_t ranking_tokens = 384;

// How long a layer takes, against one that is all int8.
double relative_time(const Precision& precision) {
  if (precision.activations == Precision::real) return 2.5;
  if (precision.activations == Precision::dynamic) return 1.2;
  return precision.activation_bits / 8.0;
}

// Of a language model's calls.
Samples first_tokens(const Samples& calls) {
  size_t count = 0;
  for (int64_t tokens = 0; count < calls.count && tokens < ranking_tokens; ++count)
    tokens += calls.load(count)[0].size(1);
  return subset(calls, range(0, static_cast<int64_t>(count)));
}

}  // namespace

Tuner::Tuner(const Graph& graph, Applier& applier, const EncodingRules& rules, const Evaluator& evaluator,
             bool is_language_model)
    : graph_(graph), applier_(applier), rules_(rules), evaluator_(evaluator), is_language_model_(is_language_model) {
  for (const Node* node : graph.nodes()) {
    total_work_ += work(*node);
    if (is_layer(*node)) total_weights_ += element_count(weight_of(*node));
  }
  const Samples& calls = evaluator.samples().calls;
  // A language model's work follows its tokens, however little its caches hold.
  const double share = is_language_model
                           ? static_cast<double>(calls.load(0)[0].count()) / element_count(graph.inputs()[0])
                           : share_of_largest_sizes(graph, calls);
  sample_work_ = total_work_ * share;
}

JudgedMix Tuner::judge(const Assignment& assignment) const {
  return {assignment, evaluator_.evaluate(*applier_.apply(assignment))};
}

Samples Tuner::telling_samples(const JudgedMix& mix) const {
  // A collapse may show in only a few samples. But a model with state has to start at the first.
  const size_t count =
      static_cast<size_t>(std::clamp(work_for_further_samples / sample_work_, 1.0, most_ranking_samples));
  const bool starts_at_first = has_state(graph_);
  Ints telling;
  for (size_t k = 0; k < std::min(count, mix.evaluation.samples.size()); ++k)
    telling.push_back(static_cast<int64_t>(starts_at_first ? k : mix.evaluation.samples[k].index));
  return subset(evaluator_.samples().calls, telling);
}

LayerNoise Tuner::measure_noise(const JudgedMix& mix, const Ladders& ladders, std::optional<Cost> ranked_for) const {
  const Samples samples = telling_samples(mix);
  LayerNoise noise{local_noise(graph_, applier_, ladders, samples.load(0))};
  if (!ranked_for) return noise;
  // An SNR that is asked for has to be ranked by, but a size leaves ptec to say what is best.
  const NoiseMeter meter = is_language_model_ && ranked_for == Cost::bytes
                               ? divergence_meter(graph_, applier_, first_tokens(evaluator_.samples().calls))
                               : energy_meter(graph_, applier_, samples);
  const auto runs =
      static_cast<size_t>(std::clamp(most_ranking_work / sample_work_, fewest_ranking_runs, most_ranking_runs));
  noise.in_outputs = output_noise(graph_, meter, mix.assignment, noise.local, runs, samples.progress);
  return noise;
}

LayerNoise Tuner::noise_of(const JudgedMix& mix, bool ranked) const {
  Ladders ladders;
  for (const auto& [layer, precision] : mix.assignment.layers) ladders[layer] = {precision};
  return measure_noise(mix, ladders, ranked ? std::optional(Cost::size_and_time) : std::nullopt);
}

// Size and time count alike, each as a share of the whole model's in int8.
double Tuner::cost_of_layer(const Node& layer, const Precision& precision, Cost cost) const {
  if (cost == Cost::bytes) return stored_bytes(layer, precision, rules_);
  return element_count(weight_of(layer)) / total_weights_ * precision.weight_bits / 8 +
         (work(layer) + 1) / total_work_ * relative_time(precision);
}

const Node* Tuner::tied_table(const Node& layer, const Assignment& assignment) {
  if (layer.as<Take>() || !assignment.layers.contains(layer.id())) return nullptr;
  const Precision& own = assignment.layers.at(layer.id());
  for (const Use& use : weight_of(layer).uses()) {
    const auto table = assignment.layers.find(use.node->id());
    if (use.node->as<Take>() && table != assignment.layers.end() && table->second.weight_bits == own.weight_bits &&
        table->second.group == own.group)
      return use.node;
  }
  return nullptr;
}

std::vector<const Node*> Tuner::raisable_layers(const Assignment& assignment) const {
  std::vector<const Node*> layers;
  std::set<const Node*> tied;
  for (const Node* node : graph_.nodes()) {
    if (!assignment.layers.contains(node->id())) continue;
    layers.push_back(node);
    tied.insert(tied_table(*node, assignment));
  }
  std::erase_if(layers, [&](const Node* layer) { return tied.contains(layer); });
  return layers;
}

std::vector<Tuner::Step> Tuner::ranked_steps(const JudgedMix& start, Cost cost) const {
  const std::vector<const Node*> layers = raisable_layers(start.assignment);
  Ladders ladders;
  for (const auto& [layer, precision] : start.assignment.layers) ladders[layer] = {precision};
  for (const Node* layer : layers) {
    std::vector<Precision>& ladder = ladders[layer->id()];
    // Wider activations take no bytes, but time, which a size does not offer.
    for (Precision rung = raised(*layer, ladder[0], rules_); rung != Precision{}; rung = raised(*layer, rung, rules_))
      if (cost != Cost::bytes || rung.weight_bits > ladder.back().weight_bits) ladder.push_back(rung);
  }
  const LayerNoise noise = measure_noise(start, ladders, cost);
  const auto worth = [](const Step& step) { return step.cost > 0 ? step.gain / step.cost : 0; };
  std::vector<Step> steps;
  for (const Node* layer : layers) {
    std::vector<Precision> ladder = ladders[layer->id()];
    std::vector<double> local = noise.local.at(layer->id());
    ladder.emplace_back();
    local.push_back(0);
    // The same share of a layer's own noise reaches the outputs at every precision.
    local.front() = std::max(local.front(), 1e-20);
    const Node* table = tied_table(*layer, start.assignment);
    const double in_outputs = noise.in_outputs.at(layer->id()) + (table ? noise.in_outputs.at(table->id()) : 0);
    const double reach = in_outputs / local.front();
    const size_t first = steps.size();
    for (size_t k = 1; k < ladder.size(); ++k) {
      Step step{layer, ladder[k], cost_of_layer(*layer, ladder[k], cost) - cost_of_layer(*layer, ladder[k - 1], cost),
                reach * (local[k - 1] - local[k])};
      // A precision is passed over if the one above it is worth more. Sorting then keeps a layer's steps in order.
      for (; steps.size() > first && worth(steps.back()) < worth(step); steps.pop_back()) {
        step.cost += steps.back().cost;
        step.gain += steps.back().gain;
      }
      steps.push_back(step);
    }
  }
  std::ranges::stable_sort(steps, std::greater<>(), worth);
  return steps;
}

Assignment Tuner::after(Assignment assignment, std::span<const Step> steps) {
  const auto give = [&](const Node& layer, const Precision& precision) {
    if (precision == Precision{})
      assignment.layers.erase(layer.id());
    else
      assignment.layers[layer.id()] = precision;
  };
  for (const Step& step : steps) {
    if (const Node* table = tied_table(*step.layer, assignment))
      give(*table, {.weight_bits = step.precision.weight_bits, .group = step.precision.group});
    give(*step.layer, step.precision);
  }
  return assignment;
}

double Tuner::most_bytes_to_spend(const Assignment& start) const {
  double bytes = 0;
  for (const Node* layer : raisable_layers(start))
    bytes += stored_bytes(*layer, {}, rules_) - stored_bytes(*layer, start.layers.at(layer->id()), rules_);
  return bytes;
}

std::pair<JudgedMix, double> Tuner::spend(const JudgedMix& start, double bytes) const {
  std::vector<Step> taken;
  std::set<const Node*> passed_over;  // A layer's later steps build on the earlier.
  double spent = 0;
  for (const Step& step : ranked_steps(start, Cost::bytes)) {
    if (step.cost <= 0 || spent + step.cost > bytes) passed_over.insert(step.layer);
    if (passed_over.contains(step.layer)) continue;
    taken.push_back(step);
    spent += step.cost;
  }
  return {taken.empty() ? start : judge(after(start.assignment, taken)), spent};
}

std::pair<JudgedMix, size_t> Tuner::fewest_steps(const Assignment& start, std::span<const Step> steps,
                                                 JudgedMix after_all, const Goal& goal) const {
  JudgedMix best = std::move(after_all);
  size_t fewest = 0, enough = steps.size();
  while (fewest < enough) {
    const size_t middle = (fewest + enough) / 2;
    JudgedMix tried = judge(after(start, steps.first(middle)));
    if (goal.is_met_by(tried.evaluation)) {
      best = std::move(tried);
      enough = middle;
    } else {
      fewest = middle + 1;
    }
    evaluator_.samples().calls.progress("choosing precisions", steps.size() - (enough - fewest), steps.size());
  }
  return {std::move(best), enough};
}

JudgedMix Tuner::raise(const JudgedMix& start, const Goal& goal) const {
  std::vector<Step> steps = ranked_steps(start, Cost::size_and_time);
  Assignment base = start.assignment;
  // The ops between layers follow the layers' widths, except those that no layer is next to.
  if (rules_.throughout && !goal.is_met_by(judge(after(base, steps)).evaluation)) base.least_bits = 16;
  JudgedMix after_all = judge(after(base, steps));
  if (!goal.is_met_by(after_all.evaluation)) return after_all;
  auto [best, count] = fewest_steps(base, steps, std::move(after_all), goal);
  steps.resize(count);
  // A last step that costs more than all those before it may make them needless.
  double earlier_cost = 0;
  for (size_t k = 0; k + 1 < count; ++k) earlier_cost += steps[k].cost;
  if (count < 2 || steps.back().cost < earlier_cost) return best;
  const Step last = steps.back();
  std::erase_if(steps, [&](const Step& step) { return step.layer == last.layer; });
  return fewest_steps(after(base, {&last, 1}), steps, std::move(best), goal).first;
}

}  // namespace ptec::inline quant

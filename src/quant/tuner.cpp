#include "quant/tuner.h"

#include <algorithm>

#include "passes/work.h"
#include "quant/schemes.h"

namespace ptec::inline quant {
namespace {

// Ranking may take this many multiply-adds, within these numbers of runs and samples.
constexpr double most_ranking_work = 4e11, work_for_further_samples = 1e8;
constexpr double fewest_ranking_runs = 16, most_ranking_runs = 48, most_ranking_samples = 4;

// How long a layer takes, against one that is all int8.
double relative_time(const Precision& precision) {
  if (precision.activations == Precision::real) return 2.5;
  if (precision.activations == Precision::dynamic) return 1.2;
  return precision.activation_bits / 8.0;
}

}  // namespace

Tuner::Tuner(const Graph& graph, Applier& applier, const EncodingRules& rules, const Evaluator& evaluator)
    : graph_(graph), applier_(applier), rules_(rules), evaluator_(evaluator) {
  for (const Node* node : graph.nodes()) {
    total_work_ += work(*node);
    if (is_layer(*node)) total_weights_ += element_count(weight_of(*node));
  }
  sample_work_ = total_work_ * share_of_largest_sizes(graph, evaluator.samples().calls);
}

JudgedMix Tuner::judge(const Assignment& assignment) const {
  return {assignment, evaluator_.evaluate(*applier_.apply(assignment))};
}

LayerNoise Tuner::measure_noise(const JudgedMix& mix, const Ladders& ladders, bool ranked) const {
  // A collapse may show in only a few samples. But a model with state has to start at the first.
  const size_t count =
      static_cast<size_t>(std::clamp(work_for_further_samples / sample_work_, 1.0, most_ranking_samples));
  const bool starts_at_first = has_state(graph_);
  Ints telling;
  for (size_t k = 0; k < std::min(count, mix.evaluation.samples.size()); ++k)
    telling.push_back(static_cast<int64_t>(starts_at_first ? k : mix.evaluation.samples[k].index));
  const Samples samples = subset(evaluator_.samples().calls, telling);
  LayerNoise noise{local_noise(graph_, applier_, ladders, samples.load(0))};
  const auto runs =
      static_cast<size_t>(std::clamp(most_ranking_work / sample_work_, fewest_ranking_runs, most_ranking_runs));
  if (ranked) noise.in_outputs = output_noise(graph_, applier_, mix.assignment, noise.local, samples, runs);
  return noise;
}

LayerNoise Tuner::noise_of(const JudgedMix& mix, bool ranked) const {
  Ladders ladders;
  for (const auto& [layer, precision] : mix.assignment.layers) ladders[layer] = {precision};
  return measure_noise(mix, ladders, ranked);
}

// Size and time count alike, each as a share of the whole model's in int8.
double Tuner::cost_of_layer(const Node& layer, const Precision& precision) const {
  return element_count(weight_of(layer)) / total_weights_ * precision.weight_bits / 8 +
         (work(layer) + 1) / total_work_ * relative_time(precision);
}

std::vector<Tuner::Step> Tuner::ranked_steps(const JudgedMix& start) const {
  std::vector<const Node*> layers;
  Ladders ladders;
  for (const Node* node : graph_.nodes()) {
    if (!start.assignment.layers.contains(node->id())) continue;
    layers.push_back(node);
    for (Precision rung = start.assignment.layers.at(node->id()); rung != Precision{};
         rung = raised(*node, rung, rules_))
      ladders[node->id()].push_back(rung);
  }
  const LayerNoise noise = measure_noise(start, ladders, /*ranked=*/true);
  const auto worth = [](const Step& step) { return step.gain / step.cost; };
  std::vector<Step> steps;
  for (const Node* layer : layers) {
    std::vector<Precision> ladder = ladders[layer->id()];
    std::vector<double> local = noise.local.at(layer->id());
    ladder.emplace_back();
    local.push_back(0);
    // The same share of a layer's own noise reaches the outputs at every precision.
    local.front() = std::max(local.front(), 1e-20);
    const double reach = noise.in_outputs.at(layer->id()) / local.front();
    const size_t first = steps.size();
    for (size_t k = 1; k < ladder.size(); ++k) {
      Step step{layer->id(), ladder[k], cost_of_layer(*layer, ladder[k]) - cost_of_layer(*layer, ladder[k - 1]),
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
  for (const Step& step : steps)
    if (step.precision == Precision{})
      assignment.layers.erase(step.layer);
    else
      assignment.layers[step.layer] = step.precision;
  return assignment;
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
  std::vector<Step> steps = ranked_steps(start);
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

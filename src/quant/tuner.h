// Finds the cheapest mix of precisions that meets a goal.
#pragma once

#include "quant/goal.h"
#include "quant/sensitivity.h"

namespace ptec::inline quant {

struct JudgedMix {
  Assignment assignment;
  Evaluation evaluation;
};

struct LayerNoise {
  LocalNoise local;
  std::map<int, double> in_outputs;
};

// The model runs a few dozen times on a sample or two, and then once on all of them for each halving of the list of
// steps. So the time is near-linear in the layers.
class Tuner {
 public:
  Tuner(const Graph& graph, Applier& applier, const EncodingRules& rules, const Evaluator& evaluator);

  JudgedMix judge(const Assignment& assignment) const;
  // If nothing meets the goal, the most precise mix.
  JudgedMix raise(const JudgedMix& start, const Goal& goal) const;
  // Of each layer that the mix quantizes. That in the outputs takes longer, and is left empty unless `ranked`.
  LayerNoise noise_of(const JudgedMix& mix, bool ranked) const;

  // In multiply-adds, for one sample.
  double sample_work() const { return sample_work_; }

 private:
  // One layer's move to a higher precision.
  struct Step {
    int layer;
    Precision precision;
    double cost, gain;
  };

  LayerNoise measure_noise(const JudgedMix& mix, const Ladders& ladders, bool ranked) const;
  double cost_of_layer(const Node& layer, const Precision& precision) const;
  // Those that take away the most noise for their cost come first.
  std::vector<Step> ranked_steps(const JudgedMix& start) const;
  // After as few of the steps as meet the goal, and how many those are. `after_all` meets it.
  std::pair<JudgedMix, size_t> fewest_steps(const Assignment& start, std::span<const Step> steps, JudgedMix after_all,
                                            const Goal& goal) const;
  static Assignment after(Assignment assignment, std::span<const Step> steps);

  const Graph& graph_;
  Applier& applier_;
  const EncodingRules& rules_;
  const Evaluator& evaluator_;
  double total_work_ = 1, total_weights_ = 1, sample_work_ = 1;
};

}  // namespace ptec::inline quant

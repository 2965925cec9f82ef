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
  Tuner(const Graph& graph, Applier& applier, const EncodingRules& rules, const Evaluator& evaluator,
        bool is_language_model);

  JudgedMix judge(const Assignment& assignment) const;
  // If nothing meets the goal, the most precise mix.
  JudgedMix raise(const JudgedMix& start, const Goal& goal) const;
  // The bytes that the layers would take more in float, which is within their scales of the most that they can.
  double most_bytes_to_spend(const Assignment& start) const;
  // Raises the layers that gain most for each byte, as far as `bytes` go. Also returns how many it has spent.
  std::pair<JudgedMix, double> spend(const JudgedMix& start, double bytes) const;
  // Of each layer that the mix quantizes. That in the outputs takes longer, and is left empty unless `ranked`.
  LayerNoise noise_of(const JudgedMix& mix, bool ranked) const;

  // In multiply-adds, for one sample.
  double sample_work() const { return sample_work_; }

 private:
  // One layer's move to a higher precision.
  struct Step {
    const Node* layer;
    Precision precision;
    double cost, gain;
  };

  enum class Cost : uint8_t { size_and_time, bytes };

  // The first calls, or the worst, as many as are quick to run.
  Samples telling_samples(const JudgedMix& mix) const;
  LayerNoise measure_noise(const JudgedMix& mix, const Ladders& ladders, std::optional<Cost> ranked_for) const;
  double cost_of_layer(const Node& layer, const Precision& precision, Cost cost) const;
  // The table that is stored as this layer's weights, and so has to rise with it. Null if there is none.
  static const Node* tied_table(const Node& layer, const Assignment& assignment);
  // All that the assignment quantizes but such tables.
  std::vector<const Node*> raisable_layers(const Assignment& assignment) const;
  // Those that take away the most noise for their cost come first.
  std::vector<Step> ranked_steps(const JudgedMix& start, Cost cost) const;
  // After as few of the steps as meet the goal, and how many those are. `after_all` meets it.
  std::pair<JudgedMix, size_t> fewest_steps(const Assignment& start, std::span<const Step> steps, JudgedMix after_all,
                                            const Goal& goal) const;
  static Assignment after(Assignment assignment, std::span<const Step> steps);

  const Graph& graph_;
  Applier& applier_;
  const EncodingRules& rules_;
  const Evaluator& evaluator_;
  bool is_language_model_;
  double total_work_ = 1, total_weights_ = 1, sample_work_ = 1;
};

}  // namespace ptec::inline quant

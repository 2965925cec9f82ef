// Raises every node that it may, and then lowers them again in ever shorter runs, as long as the outputs stay good.
#include <algorithm>
#include <cmath>

#include "ops/quantize.h"
#include "passes/work.h"
#include "quant/npu/model.h"
#include "quant/npu/placing.h"

namespace ptec::inline quant {
namespace {

// Costs are in multiply-adds. On an NPU, an element of any other op takes as long as this many.
constexpr double element_cost = 32;
// A model that costs less runs in under a millisecond anywhere, so accuracy alone counts.
constexpr double small_model_cost = 2e7;
// Of a larger model's cost: what one node may have and be small, and what may leave the integers in all.
constexpr double small_node_share = 0.01, most_unquantized_share = 0.02;
constexpr double most_search_cost = 2e11;
constexpr int least_trials = 32, most_trials = 600;
// In dB: by how much a repair aims past the threshold, for inputs that the samples did not foresee, and must at least
// gain.
constexpr double margin = 10, least_gain = 6;
// Near ties flip whatever the precision. Flags are lost if a tenth do, and choices if half do, of at least this many.
constexpr double flag_threshold = 10, choice_threshold = 3;
constexpr int64_t least_choices = 8;
// Just over half a step, so that results that lie on a level, as zeros do, move too.
constexpr double wary_leans[] = {0, 0, 0.51, -0.51};

double cost_of(const Node& node) { return work(node) * (is_product(node) ? 1 : element_cost); }

class Search {
 public:
  Search(Graph& graph, const ErrorGoal& goal, const std::function<Figures()>& measure)
      : graph_(graph), goal_(goal), measure_(measure) {
    for (const Node* node : graph.nodes()) total_cost_ += cost_of(*node);
    trials_left_ =
        static_cast<int>(std::clamp<double>(most_search_cost / (total_cost_ + 1), least_trials, most_trials));
  }

  Figures run(Figures start) {
    start_ = std::move(start);
    if (std::ranges::none_of(start_, [&](const Figure& figure) { return is_lost(figure); })) return start_;
    const bool raised = (!is_small() && raise_all(small_node_share * total_cost_)) ||
                        ((is_small() || !goal_.quantized) && raise_all(INFINITY));
    if (!raised) return start_;
    if (must_stay_quantized() && is_spread_out()) return undo();
    lower_all(goal_.quantized ? Placement::in_float : Placement::anywhere);
    if (goal_.quantized) lower_all(Placement::anywhere);
    double raised_cost = 0;
    for (const auto& [node, before] : candidates_) raised_cost += node->placement() > before.kind ? cost_of(*node) : 0;
    return must_stay_quantized() && raised_cost > most_unquantized_share * total_cost_ ? undo() : best_;
  }

 private:
  struct Candidate {
    Node* node;
    Placement before;
  };

  bool is_small() const { return total_cost_ < small_model_cost; }
  // The user chose the scheme for its speed. Noise that it spreads over the whole model is for --min-snr to trade.
  bool must_stay_quantized() const { return goal_.quantized && !is_small(); }

  // In dB. Each is well under what the precision gives when nothing goes wrong.
  double snr_threshold() const {
    const bool strict = is_small() && !goal_.sparing;
    if (!goal_.quantized) return strict ? strict_snr(false) : 25;
    if (goal_.weight_bits < 8) return 6;
    return strict ? strict_snr(true) : 12;
  }
  double threshold_of(const Figure& figure) const {
    if (figure.kind == Figure::number) return snr_threshold();
    if (figure.kind == Figure::ordered || figure.elements < least_choices) return -INFINITY;
    return figure.kind == Figure::flag ? flag_threshold : choice_threshold;
  }
  bool is_lost(const Figure& figure) const { return figure.snr < threshold_of(figure); }

  // False, with nothing changed, if that does not bring an output back.
  bool raise_all(double most_node_cost) {
    candidates_.clear();
    for (Node* node : graph_.nodes())
      if (!node->inputs().empty() && node->placement() < Placement::on_cpu && cost_of(*node) <= most_node_cost &&
          !node->as<Quantize>() && !node->as<Dequantize>())
        candidates_.push_back({node, node->origin().placement});
    set(candidates_, Placement::on_cpu);
    best_ = measure_();
    targets_.clear();
    bool gains = false;
    for (size_t k = 0; k < best_.size(); ++k) {
      const double threshold = threshold_of(start_[k]), before = start_[k].snr, after = best_[k].snr;
      const bool repaired = is_lost(start_[k]) && after > before + least_gain && (is_small() || after >= threshold);
      gains |= repaired;
      targets_.push_back(repaired ? std::min(after - 3, threshold + margin) : std::min({before - 3, after, threshold}));
    }
    if (!gains) undo();
    return gains;
  }

  void set(std::span<const Candidate> run, Placement::Kind kind) const {
    const std::string reason =
        kind == Placement::in_float ? "quantizing it would lose an output" : "rounding it to fp16 would lose an output";
    for (const auto& [node, before] : run) node->place(kind > before.kind ? Placement{kind, reason} : before);
  }

  Figures undo() const {
    set(candidates_, Placement::anywhere);
    return start_;
  }

  // Lowers the whole run, if the outputs bear it.
  bool try_lowering(std::span<const Candidate> run, Placement::Kind kind) {
    if (trials_left_-- <= 0) return false;
    std::vector<Placement> now;
    for (const Candidate& each : run) now.push_back(each.node->origin().placement);
    set(run, kind);
    Figures figures = measure_();
    if (std::ranges::equal(figures, targets_, std::greater_equal<>(), &Figure::snr)) {
      best_ = std::move(figures);
      return true;
    }
    for (size_t k = 0; k < run.size(); ++k) run[k].node->place(now[k]);
    return false;
  }

  void lower(std::span<const Candidate> run, Placement::Kind kind) {
    if (run.empty() || try_lowering(run, kind) || run.size() == 1) return;
    lower(run.first(run.size() / 2), kind);
    lower(run.subspan(run.size() / 2), kind);
  }

  void lower_all(Placement::Kind kind) {
    std::vector<Candidate> run = candidates_;
    const auto one_up = goal_.quantized && kind == Placement::anywhere ? Placement::in_float : Placement::on_cpu;
    std::erase_if(run,
                  [&](const Candidate& each) { return each.node->placement() != one_up || each.before.kind > kind; });
    lower(run, kind);
  }

  // Whether no more than one quarter of the model can do without being raised.
  bool is_spread_out() {
    int needed = 0;
    const size_t count = candidates_.size();
    for (size_t quarter = 0; quarter < 4 && needed < 3; ++quarter) {
      const size_t first = count * quarter / 4, last = count * (quarter + 1) / 4;
      needed += !try_lowering(std::span(candidates_).subspan(first, last - first), Placement::anywhere);
    }
    return needed == 3;
  }

  Graph& graph_;
  ErrorGoal goal_;
  const std::function<Figures()>& measure_;
  double total_cost_ = 0;
  int trials_left_;
  std::vector<Candidate> candidates_;
  Figures start_, best_;
  std::vector<double> targets_;  // For each figure.
};

}  // namespace

Figures figures_on_npu(const Graph& graph, const NpuArithmetic& npu, const Reference& reference, const Samples& samples,
                       size_t count, bool wary) {
  const auto run = [&](Perturbation perturbation) {
    return reference.figures(run_samples(*as_on_npu(graph, npu, perturbation), samples, count));
  };
  Figures worst = run({});
  for (uint64_t seed = 1; wary && seed <= std::size(wary_leans); ++seed) {
    const Figures other = run({.seed = seed, .dither = true, .lean = wary_leans[seed - 1]});
    for (size_t k = 0; k < std::min(worst.size(), other.size()); ++k)
      worst[k].snr = std::min(worst[k].snr, other[k].snr);
  }
  return worst;
}

double strict_snr(bool quantized) { return quantized ? 24 : 40; }

Figures place_by_error(Graph& graph, Figures figures, const ErrorGoal& goal, const std::function<Figures()>& measure) {
  return Search(graph, goal, measure).run(std::move(figures));
}

}  // namespace ptec::inline quant

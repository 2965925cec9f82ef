#include "quant/goal.h"

#include <algorithm>

namespace ptec::inline quant {
namespace {

// An output has collapsed under the first figure. The second leaves room for inputs that the samples did not foresee.
struct Recovery {
  double under, aim;
};
// In dB, by UsualNoise.
constexpr Recovery snr_recoveries[] = {{22, 28}, {10, 20}, {6, 12}};
// Half of the choices have changed, and then a tenth may.
constexpr Recovery choice_recovery{3, 10};
constexpr Recovery detection_recovery{0.5, 0.8};
// Fewer answers than this may all be near ties.
constexpr double fewest_answers = 8;

}  // namespace

bool Goal::is_met_by(const Evaluation& evaluation) const {
  const auto reaches_snr = [&](const auto& least) {
    return worst_snr(evaluation.figures, least.first) >= least.second;
  };
  const auto reaches_target = [&](const auto& least) { return evaluation.tally(least.first)->mean() >= least.second; };
  return std::ranges::all_of(least_snr, reaches_snr) && std::ranges::all_of(least_task, reaches_target);
}

std::optional<Goal> asked_goal(std::optional<double> least_snr, const std::map<std::string, double>& targets,
                               const Evaluation& evaluation) {
  Goal goal{.least_task = targets};
  std::vector<std::string> aims, known;
  if (least_snr) {
    for (const Figure& figure : evaluation.figures)
      if (figure.kind != Figure::ordered || !evaluation.tally("kept")) goal.least_snr[figure.kind] = *least_snr;
    if (goal.least_snr.empty() && evaluation.tally("kept") && *least_snr > 0)
      throw Error("its outputs are detections, whose order shifts at the least change, so they have no SNR to aim at")
          .help("use --target kept=0.95 in place of --min-snr");
    aims.push_back(fmt::format("{} dB", *least_snr));
  }
  for (const Evaluation::TaskFigure& figure : evaluation.task) known.push_back(figure.name);
  for (const auto& [name, least] : targets) {
    if (!evaluation.tally(name))
      throw Error("it has no task figure called {}", name)
          .help("{}say what its outputs mean with --task",
                known.empty() ? "" : "choose one of " + join(known) + ", or ");
    if (evaluation.tally(name)->count == 0 && name != "precision")
      throw Error("the samples give nothing to measure {} on", name).help("give others, or lower --score-threshold");
    aims.push_back(fmt::format("{}={}", name, least));
  }
  if (aims.empty()) return std::nullopt;
  goal.purpose = "to reach " + join(aims, " and ");
  return goal;
}

std::optional<Goal> recovery_goal(const Evaluation& evaluation, UsualNoise usual) {
  Goal goal{.purpose = "to keep an output from collapsing"};
  for (const Figure& figure : evaluation.figures) {
    const bool is_number = figure.kind == Figure::number;
    if (figure.kind == Figure::ordered || (!is_number && static_cast<double>(figure.elements) < fewest_answers))
      continue;
    const Recovery recovery = is_number ? snr_recoveries[static_cast<size_t>(usual)] : choice_recovery;
    if (!(figure.snr >= recovery.under)) goal.least_snr[figure.kind] = recovery.aim;
  }
  for (const char* name : {"kept", "precision"})
    if (const Tally* tally = evaluation.tally(name);
        tally && tally->count >= fewest_answers && tally->mean() < detection_recovery.under)
      goal.least_task[name] = detection_recovery.aim;
  if (goal.least_snr.empty() && goal.least_task.empty()) return std::nullopt;
  return goal;
}

}  // namespace ptec::inline quant

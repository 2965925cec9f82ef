// Judges a quantized graph against the float one.
#pragma once

#include "quant/figures.h"
#include "quant/held_out.h"
#include "quant/tasks/tasks.h"

namespace ptec::inline quant {

struct Evaluation {
  struct TaskFigure {
    std::string name, output;
    Tally tally;
  };
  struct Sample {
    size_t index = 0;
    std::string name;
    double snr = 0;            // Of its worst output that is a number.
    std::vector<double> task;  // Each task figure, for it alone.
  };
  Figures figures;
  std::vector<TaskFigure> task;
  std::vector<Sample> samples;  // The worst first.

  // Null if there is none of that name.
  const Tally* tally(std::string_view name) const;
};

class Evaluator {
 public:
  // With `npu`, graphs run on the engine's model of it. `wary` is as for figures_on_npu().
  Evaluator(const Graph& exact, HeldOut samples, const TaskOptions& task, std::optional<NpuArithmetic> npu, bool wary);

  Evaluation evaluate(const Graph& quantized) const;
  const HeldOut& samples() const { return samples_; }

 private:
  std::vector<Tensors> scored_outputs(const Graph& graph) const;

  HeldOut samples_;
  Reference reference_;
  std::vector<TaskMetric> metrics_;
  std::optional<NpuArithmetic> npu_;
  bool wary_;
};

}  // namespace ptec::inline quant

// How near quantized results are to exact ones.
#pragma once

#include "passes/output_parts.h"
#include "quant/calibrate.h"
#include "quant/snr.h"

namespace ptec::inline quant {

// The SNR of an output, or of a part of one, over some samples together.
struct Figure {
  // The later kinds can change at a near tie, whatever the precision.
  enum Kind : uint8_t {
    number,
    flag,
    chosen,   // It follows from an argmax.
    ordered,  // It follows from the indices of a top-k or a sort, or from a selection, so one swap shifts many.
  };
  size_t output = 0;
  std::string part;  // Empty for the whole.
  double snr = 0;
  Kind kind = number;
  int64_t elements = 0;
};
using Figures = std::vector<Figure>;

double worst_snr(const Figures& figures);
// Of those of this kind.
double worst_snr(const Figures& figures, Figure::Kind kind);

std::vector<Figure::Kind> kinds_of(const Graph& graph, const Values& values);

// The outputs that are numbers, and the last floats ahead of those that are choices. Their noise grows smoothly with a
// layer's error, which that of a choice does not.
Values smooth_results(const Graph& graph);

// What the float model gives for some samples.
class Reference {
 public:
  Reference(const Graph& graph, const Samples& samples, std::vector<Tensors> outputs)
      : Reference(graph, graph.outputs(), samples, std::move(outputs)) {}
  // For other values of the graph than its outputs.
  Reference(const Graph& graph, const Values& values, const Samples& samples, std::vector<Tensors> outputs);

  size_t size() const { return outputs_.size(); }
  const std::vector<Tensors>& outputs() const { return outputs_; }
  Figure::Kind kind(size_t output) const { return kinds_[output]; }
  // `results` are for the samples from `first` on. Each output is followed by its parts.
  Figures figures(std::span<const Tensors> results, size_t first = 0) const;

 private:
  std::vector<Tensors> outputs_;
  std::vector<Figure::Kind> kinds_;
  std::vector<std::vector<std::vector<OutputPart>>> parts_;  // By sample and output.
};

}  // namespace ptec::inline quant

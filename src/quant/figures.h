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
    ordered,  // It follows from the indices of a top-k or a sort, so one swap shifts many.
  };
  size_t output = 0;
  std::string part;  // Empty for the whole.
  double snr = 0;
  Kind kind = number;
  int64_t elements = 0;
};
using Figures = std::vector<Figure>;

double worst_snr(const Figures& figures);

// What the float model gives for the first few samples.
class Reference {
 public:
  Reference(const Graph& graph, const Samples& samples, std::vector<Tensors> outputs);

  size_t size() const { return outputs_.size(); }
  // `results` are for the first of those samples, or for all. Each output is followed by its parts.
  Figures figures(const std::vector<Tensors>& results) const;

 private:
  std::vector<Tensors> outputs_;
  std::vector<Figure::Kind> kinds_;
  std::vector<std::vector<std::vector<OutputPart>>> parts_;  // By sample and output.
};

}  // namespace ptec::inline quant

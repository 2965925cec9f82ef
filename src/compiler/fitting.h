// Which samples a method is fitted to, and which it is judged on.
#pragma once

#include "quant/quantizer.h"
#include "report/report.h"

namespace ptec::inline compiler {

struct FittingPlan {
  Fitting fitting;
  HeldOut held_out;
  QuantizationReport::Basis basis = QuantizationReport::Basis::unseen;
};

// Calibrates on the samples, in such a way that some are left to judge by.
FittingPlan fit_and_hold_back(const Graph& graph, const Samples& samples, Wanted wanted);
// The same for statistics from a file. They need a trial only if they are of these very samples.
FittingPlan hold_back_for_saved(const Graph& graph, const Samples& samples, Wanted wanted, Statistics saved);

}  // namespace ptec::inline compiler

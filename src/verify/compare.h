// A program beside the export that it was made from.
#pragma once

#include "report/report.h"
#include "runtime/stored_program.h"
#include "verify/options.h"

namespace ptec::inline verification {

// The reference is the export's graph as it was imported, which no pass has touched.
Verification compare(const Method& reference, const StoredProgram& program, const VerifyOptions& options);

// A layer that a program names, with the source line that only the export has.
Layer in_export(const Origin& layer, const Graph& reference);

// One side of a call, with the state from before it.
struct Replay {
  const Graph& graph;
  Tensors inputs;
  std::map<std::string, Tensor> state;
};
// The first layer of the program whose results are no longer the reference's, to `min_snr` dB.
std::optional<Origin> first_departure(const Replay& reference, const Replay& program, double min_snr, int threads);

}  // namespace ptec::inline verification

// A figure from the samples that weights and ranges were fitted to can be 20 dB too high, so some are held back.
#pragma once

#include "quant/calibrate.h"

namespace ptec::inline quant {

// What a quantized model is judged on.
struct HeldOut {
  Samples calls;
  size_t warm_up = 0;  // How many of the first calls only bring the model's state about.

  Samples scored() const {
    return subset(calls, range(static_cast<int64_t>(warm_up), static_cast<int64_t>(calls.count)));
  }
};

struct SampleSplit {
  Samples fitted;
  HeldOut held_out;
  // Whether the program cannot spare those samples. It is then fitted to all, once a trial without them has been
  // judged.
  bool refits = false;
};

// How large the first sample is, against the bounds of sizes that vary. Those are often far beyond any real input.
double share_of_largest_sizes(const Graph& graph, const Samples& samples);
// Nothing if there is only one sample.
std::optional<SampleSplit> split_samples(const Graph& graph, const Samples& samples);
// The first of the samples, as many as there is room to keep the outputs of.
Samples affordable(const Graph& graph, const Samples& samples, size_t most);

}  // namespace ptec::inline quant

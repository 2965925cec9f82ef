#pragma once

#include "api/model.h"

namespace ptec {

struct BenchOptions {
  LoadOptions load;
  int threads = 0;
  double seconds = 1;  // It runs for about this long, and at least three times, after a first call.
  bool profile = false;
};

// How a model runs on ptec's engine.
struct Benchmark {
  // The mean over the profiled calls. The elementwise ops that follow a layer are part of its step.
  struct Step {
    Layer layer;
    std::string op;
    bool fast;  // If not, it ran on a reference kernel.
    double operations, start, seconds;
  };
  std::string instruction_set;
  int threads = 0;
  double load_seconds = 0, first_call_seconds = 0;
  std::vector<double> calls;                                     // In seconds, quickest first.
  uint64_t weight_bytes = 0, working_bytes = 0, peak_bytes = 0;  // The last is the whole process's.
  std::vector<Step> steps;
  double peak_operations = 0;  // A second, as measured on these threads. Only with a profile.

  // Of the calls, in milliseconds.
  double percentile(double percent) const;
  std::string summary() const;
  std::string json() const;
  // The profile in Chrome's trace format, which Perfetto opens.
  std::string trace() const;
};

// With no inputs, it takes those stored in the export, or makes some up.
Benchmark bench(const std::string& model, const Arrays& inputs, const BenchOptions& options = {});

}  // namespace ptec

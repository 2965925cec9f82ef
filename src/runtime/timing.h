#pragma once

#include "report/benchmark.h"
#include "runtime/array.h"
#include "runtime/token_runner.h"

namespace ptec::inline runtime {

// As in BenchOptions.
struct TimingOptions {
  double seconds = 1;
  bool profile = false;
  std::optional<int64_t> prompt, generate;
  int64_t depth = 0;
};

// `load_seconds` is how long opening the model took.
Benchmark time_model(OpenedModel model, const Arrays& inputs, const TimingOptions& options, double load_seconds);

}  // namespace ptec::inline runtime

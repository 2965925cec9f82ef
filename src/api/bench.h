#pragma once

#include "api/model.h"
#include "report/benchmark.h"

namespace ptec::inline api {

struct BenchOptions {
  LoadOptions load;
  int threads = 0;
  double seconds = 1;  // It runs for about this long, and at least three times, after a first call.
  bool profile = false;
  QuantizeOptions quantize;
  // For a language model that is given no inputs: the tokens in each phase, where 0 leaves it out, and how many the
  // cache holds before either. The first two default to 128 and 64, or to what fits.
  std::optional<int64_t> prompt, generate;
  int64_t depth = 0;
  std::string sample;  // A file or folder, whose first call is timed in place of `inputs`.
};

// With no inputs, it takes those stored in the export, or makes some up, and it times a language model in phases.
Benchmark bench(const std::string& model, const Arrays& inputs, const BenchOptions& options = {});

}  // namespace ptec::inline api

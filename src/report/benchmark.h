#pragma once

#include "report/report.h"

namespace ptec::inline report {

// How a model runs on this machine. Of the stock runtime there is no profile, instruction set, or memory but the peak.
struct Benchmark {
  // The mean over the profiled calls. The elementwise ops that follow a layer are part of its step.
  struct Step {
    Layer layer;
    std::string op;
    bool fast;  // If not, it ran on a reference kernel.
    double operations, start, seconds;
  };
  // A language model's reading of a prompt, or its tokens one by one. Choosing them is not counted.
  struct Phase {
    std::string name;  // "prefill" or "decode".
    int64_t tokens, depth;
    std::vector<double> runs;  // In seconds, quickest first.
    std::vector<Step> steps;   // Of the whole prompt, or the mean for one decoded token.
    // Of the median run.
    double tokens_per_second() const;
  };
  std::string instruction_set;
  int threads = 0;
  double load_seconds = 0, first_call_seconds = 0;
  std::vector<double> calls;  // In seconds, quickest first.
  uint64_t weight_bytes = 0, working_bytes = 0;
  uint64_t peak_bytes = 0;  // Of the whole process, or what the program adds to the stock runtime's.
  std::vector<Step> steps;
  double peak_operations = 0;  // A second, as measured on these threads. Only with a profile.
  std::vector<Phase> phases;   // If there are any, `calls` and `steps` are those of the last.
  RanOn ran_on;

  // Of the calls, in milliseconds.
  double percentile(double percent) const;
  // What must be known to read the times rightly.
  std::vector<std::string> notes() const;
  std::string summary() const;
  std::string json() const;
  // The profile in Chrome's trace format, which Perfetto opens.
  std::string trace() const;
};

}  // namespace ptec::inline report

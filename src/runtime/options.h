#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/sample_options.h"

namespace ptec::inline runtime {

// An export, and the method that it becomes.
struct Source {
  std::string path;
  std::string method = "forward";
  std::map<std::string, std::vector<int64_t>> shapes;  // As LoadOptions::shapes, for this method alone.
};

// How a model is read.
struct LoadOptions {
  // Upper bounds for sizes that vary, by symbol ("s27") or by input and axis ("tokens:1").
  // The key "" is for every size that has none.
  std::map<std::string, int64_t> bounds;
  // Fixed sizes for dynamic inputs, by name. The key "" is for the only dynamic input.
  std::map<std::string, std::vector<int64_t>> shapes;
  // "f16" or "f32" converts the model's floats, its inputs and outputs included. "f16-inside" makes those f32.
  std::string dtype;
  // Ops to pass through as kernel calls: each a name such as "mine::scale", or the schema of its out variant.
  std::vector<std::string> custom_ops;
  // Leaves out the export's guards on sizes and its assertions on data. A call that breaks one may then be wrong.
  bool drop_checks = false;

  // For a checkpoint's folder. 0 is the default.
  int64_t context = 0;               // How many tokens the cache holds.
  int64_t chunk = 0;                 // The most tokens in one call.
  bool all_logits = false;           // For every position, rather than the last.
  bool ignore_unknown_keys = false;  // Of config.json.

  // Of a .pte or a checkpoint. Empty is forward, or failing that the first that takes inputs.
  std::string method;

  // For a .pte.
  std::string weights;        // Its .ptd. Empty looks for one of the same name beside it.
  std::string qnn_libraries;  // As NpuOptions::libraries, for the emulator.
  bool qnn_any_version = false;
  std::string on;      // What runs it: "ptec", which is the default, or "executorch" for the installed stock runtime.
  std::string python;  // The interpreter that has that runtime. Empty is PTEC_PYTHON, or else the environment's.

  SampleOptions samples;
};

}  // namespace ptec::inline runtime

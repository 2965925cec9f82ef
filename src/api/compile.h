#pragma once

#include <optional>
#include <variant>

#include "api/options.h"
#include "api/report.h"

namespace ptec {

// An export, and the method that it becomes.
struct Source {
  std::string path;
  std::string method = "forward";
};

// A method that takes nothing and returns these, such as get_max_seq_len.
struct ConstantMethod {
  std::string name;
  std::vector<std::variant<bool, int64_t, double, std::string>> values;
};

struct CompileOptions {
  std::string backend = "xnnpack";  // One of backend_names().
  bool require_full = false;        // Refuse a model unless all of it goes to that backend.
  std::string runtime;  // The oldest ExecuTorch to write for: one of runtime_names(), or empty for the newest.
  std::vector<ConstantMethod> constants;
  std::string weights;  // A .ptd file to hold the weights, if they are to be apart.
  std::string report;   // Where to write Report::json(), if anywhere.
  LoadOptions load;     // With several sources, a bound or shape applies to those that have such an input.
  DebugOptions debug;
};

std::vector<std::string> backend_names();
std::vector<std::string> runtime_names();

// Compiles exports to one program at `output`, with equal weights stored once. On an Error, no file has changed.
Report compile(const std::vector<Source>& sources, const std::string& output, const CompileOptions& options = {});
inline Report compile(const std::string& model, const std::string& output, const CompileOptions& options = {}) {
  return compile(std::vector<Source>{{model}}, output, options);
}

}  // namespace ptec

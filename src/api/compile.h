#pragma once

#include "api/options.h"
#include "api/report.h"

namespace ptec {

struct CompileOptions {
  std::string backend = "xnnpack";  // One of backend_names().
  bool require_full = false;        // Refuse a model unless all of it goes to that backend.
  std::string report;               // Where to write Report::json(), if anywhere.
  LoadOptions load;
  DebugOptions debug;
};

std::vector<std::string> backend_names();

// Compiles the export at `model` to a program at `output`. On an Error, no file has been changed.
Report compile(const std::string& model, const std::string& output, const CompileOptions& options = {});

}  // namespace ptec

#pragma once

#include "api/report.h"
#include "compiler/options.h"

namespace ptec::inline api {

// Compiles exports to one program at `output`, with equal weights stored once. On an Error, no file has changed.
Report compile(const std::vector<Source>& sources, const std::string& output, const CompileOptions& options = {});
inline Report compile(const std::string& model, const std::string& output, const CompileOptions& options = {}) {
  return compile(std::vector<Source>{{model}}, output, options);
}

}  // namespace ptec::inline api

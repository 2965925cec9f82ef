// What the library logs, boiled down to reasons and figures.
#pragma once

#include <cstdarg>

#include "backends/qnn/compiler.h"

namespace ptec::qnn {

struct Log {
  std::vector<std::string> errors;
  Estimate traffic;
};

// The library's callback, for any of its threads. It carries no pointer of ours, so a process has one log.
void record_log(const char* format, uint32_t level, uint64_t time, va_list arguments);
// All since the last call.
Log take_log();
// The one or two sentences among `errors` that say what is wrong. Empty if none does.
std::string reason_in(const std::vector<std::string>& errors);

}  // namespace ptec::qnn

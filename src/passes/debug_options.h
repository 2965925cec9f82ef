#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ptec::inline passes {

// For those who work on ptec, or who hunt a fault in it.
struct DebugOptions {
  std::vector<std::string> skip, dump;  // Names of passes. "all" dumps after each.
  bool verify_each = false, time = false;
  std::function<void(const std::string&)> log = [](const std::string&) {};
};

}  // namespace ptec::inline passes

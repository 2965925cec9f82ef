#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "report/report.h"

namespace ptec::inline report {

// What an export or a program holds. The strings are the model's own, so escape them before showing them.
struct Description {
  struct Entry {
    std::string name, type;
  };
  struct Symbol {
    std::string name;
    int64_t lower, upper;  // INT64_MAX if there is no bound.
  };
  std::string torch_version;
  std::vector<Entry> inputs, outputs, state;
  std::vector<MethodReport::Port> ports;  // The inputs and outputs again, with all that an app needs to pass them.
  std::vector<Symbol> symbols;
  std::map<std::string, int> ops;  // How many of each of ptec's ops, once simplified.
  uint64_t weight_bytes = 0;       // Quantized ones count as integers. Of a .pte, what is stored for all its methods.
  std::string graph;               // In text form, if it was asked for.

  // Of a .pte. The fields above describe one of its methods, at its largest sizes.
  std::vector<Entry> methods;         // With what each takes, or its value if it is constant.
  std::vector<std::string> kernels;   // Those that an app must link, as ExecuTorch's selective build names them.
  std::vector<std::string> backends;  // Likewise.
  std::vector<std::string> notes;     // Such as its chip, or why ptec cannot run it.
  uint64_t arena_bytes = 0;

  std::string summary() const;
  std::string json() const;
};

}  // namespace ptec::inline report

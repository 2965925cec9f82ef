// A call of one of the runtime's own kernels.
#pragma once

#include <optional>
#include <variant>

#include "backends/release.h"
#include "ir/graph.h"

namespace ptec::inline backends {

struct Kernel {
  struct Result {  // The node's output.
    int index = 0;
  };
  struct Scratch {  // An output that nothing reads.
    Type type;
  };
  struct Indices {  // A list of tensors in which a null value is None.
    Values values;
  };
  using None = std::monostate;
  using Argument = std::variant<None, bool, Size, double, std::string, Shape, std::vector<double>, Value, Constant,
                                Values, Indices, Result, Scratch>;

  std::string name;                 // Such as "aten::add.out".
  std::vector<Argument> arguments;  // Every one of the schema's, without the return slot.
};

struct KernelPlan {
  Kernel kernel;
  std::optional<Kernel> in_place;  // The same, overwriting the node's first input.
};

// The kinds of a kernel's arguments, in the letters of ProgramRules. Empty for a kernel that the stock runtime lacks.
std::string_view kernel_signature(std::string_view name);

// The first release that has the kernel.
Runtime oldest_runtime_with(std::string_view kernel);

}  // namespace ptec::inline backends

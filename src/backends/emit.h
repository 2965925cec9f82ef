#pragma once

#include "backends/backend.h"
#include "backends/kernel.h"
#include "ir/method.h"
#include "passes/memory_plan.h"

namespace ptec::inline backends {

struct Emitters {
  KernelPlan (*kernel)(const Node&);
  std::vector<const Backend*> delegates;
};

// What became of a method's nodes, and when its memory is in use.
struct Emitted {
  struct Code {
    const Node* node;
    int first, end;  // Its instructions. Those of a branch or loop include its bodies', which are listed before it.
  };
  std::vector<Code> nodes;
  std::vector<Lifetime> buffers;
};

// Whether emit() deals with the node itself, with no backend's help.
bool is_structural(const Node& node);
// Makes each input that is not row-major one that is, followed by a permute, so that passes can cancel that.
void expose_input_layouts(Method& method);
// Adds a method to the program. Its input layouts have been exposed, and every node legalized.
Emitted emit(const Method& method, const std::string& name, const Emitters& emitters, ProgramBuilder& builder);

}  // namespace ptec::inline backends

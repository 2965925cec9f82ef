// Where a node came from, out of the metadata that torch.export leaves on it.
#pragma once

#include <string>
#include <string_view>

namespace ptec::pt2 {

// Node::module, from `nn_module_stack`.
std::string innermost_module(std::string_view module_stack);
// Node::source, from `stack_trace`.
std::string innermost_source(std::string_view stack_trace);

}  // namespace ptec::pt2

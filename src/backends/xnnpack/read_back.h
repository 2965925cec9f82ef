#pragma once

#include "formats/pte/pte.h"
#include "ir/delegate_arguments.h"

namespace ptec::xnnpack {

// Adds the payload's nodes to the graph, and returns the values of its outputs.
Values read_back(const pte::Program& program, const pte::Delegate& delegate, const DelegateArguments& arguments);

}  // namespace ptec::xnnpack

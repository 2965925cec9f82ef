#pragma once

#include "formats/pte/pte.h"
#include "ir/delegate_arguments.h"
#include "ir/method.h"

namespace ptec::inline importing {

// Adds what a delegate does to the graph, and returns the values of its last arguments, which are its outputs.
using DelegateImporter = std::function<Values(const pte::Delegate&, const DelegateArguments&)>;

// A program's method as a pure graph. It follows the memory plan, so a wrong plan shows. A .pte keeps only the largest
// sizes of what varies, so the graph is for `shapes`, one for each tensor input; without them, for the largest.
Method import_method(const pte::Program& program, const pte::Method& method, const std::vector<Shape>& shapes,
                     const DelegateImporter& import_delegate);

}  // namespace ptec::inline importing

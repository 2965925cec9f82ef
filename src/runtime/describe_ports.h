// A method's inputs and then its outputs, as an app passes them.
#pragma once

#include "formats/pte/pte.h"
#include "ir/method.h"
#include "report/report.h"

namespace ptec::inline runtime {

// As the graph has them.
std::vector<MethodReport::Port> describe_ports(const Method& method);
// As a program declares them. `method` is what it was made from, or is read back as.
std::vector<MethodReport::Port> describe_ports(const Method& method, const pte::Method& program);

}  // namespace ptec::inline runtime

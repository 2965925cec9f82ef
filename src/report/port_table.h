// The table of inputs and outputs, which a terminal and the page both show.
#pragma once

#include <array>

#include "report/report.h"

namespace ptec::inline report {

using PortRow = std::array<std::string, 8>;
// Whether it is an input, its name, dtype, sizes, layout, scale, zero point and note. All are safe to print.
PortRow port_row(const MethodReport::Port& port);
// With a heading, and in columns.
std::string port_table(const std::vector<MethodReport::Port>& ports);

}  // namespace ptec::inline report

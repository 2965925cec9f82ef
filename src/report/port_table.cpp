#include "report/port_table.h"

#include <algorithm>

#include "base/text.h"

namespace ptec::inline report {

PortRow port_row(const MethodReport::Port& port) {
  const bool quantized = port.scale > 0;
  return {port.input ? "input" : "output",
          printable(port.name),
          port.dtype,
          printable(port.shape),
          std::ranges::is_sorted(port.dim_order)
              ? port.layout
              : fmt::format("{}, dim order {}", port.layout, join(port.dim_order, ",")),
          quantized ? fmt::format("{}", static_cast<float>(port.scale)) : "-",
          quantized ? std::to_string(port.zero_point) : "-",
          printable(port.note)};
}

std::string port_table(const std::vector<MethodReport::Port>& ports) {
  // One long name must not push every row off the screen.
  constexpr size_t widest_column = 40;
  if (ports.empty()) return {};
  std::vector<PortRow> rows{{"", "name", "dtype", "sizes", "layout", "scale", "zero point", ""}};
  for (const MethodReport::Port& port : ports) rows.push_back(port_row(port));
  std::array<size_t, std::tuple_size_v<PortRow>> widths{7};  // The first lines up with the labels around the table.
  for (const PortRow& row : rows)
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::clamp(row[k].size(), widths[k], widest_column);
  std::string text;
  for (const PortRow& row : rows) {
    std::string line;
    for (size_t k = 0; k < row.size(); ++k) line += fmt::format("{:{}}  ", row[k], widths[k]);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace ptec::inline report

#include "report/description.h"

#include <algorithm>

#include "base/text.h"
#include "report/port_table.h"

namespace ptec::inline report {

std::string Description::summary() const {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& content) {
    text += fmt::format("{:8} {}\n", label, printable(content));
  };
  if (!torch_version.empty()) line("torch", torch_version);
  for (const Entry& entry : methods) line("method", entry.name + ": " + entry.type);
  text += port_table(ports);
  for (const Entry& entry : state) line("state", entry.name + ": " + entry.type);
  for (const Symbol& symbol : symbols)
    line("size", fmt::format("{} from {} {}", symbol.name, symbol.lower,
                             symbol.upper == INT64_MAX ? "up, with no bound" : fmt::format("to {}", symbol.upper)));
  line("weights", human_bytes(weight_bytes));
  std::vector<std::pair<std::string, int>> commonest(ops.begin(), ops.end());
  std::ranges::stable_sort(commonest, std::greater<>(), [](const auto& op) { return op.second; });
  std::vector<std::string> counts;
  for (const auto& [name, count] : commonest) counts.push_back(fmt::format("{} {}", count, name));
  line("ops", join(counts));
  if (!methods.empty()) {
    // Every runtime has the prim ops.
    std::vector<std::string> selected = kernels;
    std::erase_if(selected, [](const std::string& name) { return name.starts_with("executorch_prim::"); });
    line("memory", human_bytes(arena_bytes) + " planned");
    line("backends", backends.empty() ? "none" : join(backends));
    line("kernels", selected.empty() ? "none" : "-DEXECUTORCH_SELECT_OPS_LIST=" + join(selected, ","));
  }
  for (const std::string& note : notes) line("note", note);
  return graph.empty() ? text : text + '\n' + graph;
}

}  // namespace ptec::inline report

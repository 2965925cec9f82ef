#include "report/op_table.h"

#include "base/text.h"

namespace ptec::inline report {

std::string OpTable::markdown() const {
  std::string text = fmt::format("## What each backend runs\n\n| Op | {} |\n|---|", join(backends, " | "));
  for (size_t k = 0; k < backends.size(); ++k) text += "---|";
  for (const Row& row : rows) {
    text += "\n| " + row.op + " |";
    for (const std::string& backend : backends)
      text += row.dtypes.contains(backend) ? " " + join(row.dtypes.at(backend), " ") + " |" : " |";
  }
  text += "\n\n## PyTorch's ops that import\n\n```";
  size_t column = SIZE_MAX / 2;
  for (const std::string& name : imported) {
    const bool wraps = column + name.size() >= 116;
    text += (wraps ? '\n' : ' ') + name;
    column = (wraps ? 0 : column + 1) + name.size();
  }
  return text + "\n```\n";
}

}  // namespace ptec::inline report

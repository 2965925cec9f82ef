#pragma once

#include <map>
#include <string>
#include <vector>

namespace ptec::inline report {

// What ptec takes, found by asking the importers and the backends themselves.
struct OpTable {
  struct Row {
    std::string op;
    std::map<std::string, std::vector<std::string>>
        dtypes;  // By backend: those in which it runs the op, whole or in pieces.
  };
  std::vector<std::string> backends;
  std::vector<Row> rows;
  std::vector<std::string> imported;  // PyTorch's ops. One without an overload stands for all.

  std::string markdown() const;
  std::string json() const;
};

}  // namespace ptec::inline report

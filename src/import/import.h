#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/pt2/pt2.h"
#include "ir/method.h"

namespace ptec::inline importing {

struct ImportOptions {
  // Upper bounds, by symbol ("s27") or by input and axis ("tokens:1"). The key "" is for every size that has none.
  std::map<std::string, int64_t> bounds;
  // Fixed sizes for dynamic inputs, by name. The key "" is for the only dynamic input.
  std::map<std::string, Ints> shapes;
  // The names or out-variant schemas of ops to pass through.
  std::vector<std::string> custom_ops;
  bool all_f32 = false;  // Reads every float tensor as f32.
  bool drop_checks = false;
  std::set<std::string> state;  // Weights that are state even if this program never writes them.
};

// The program as a pure graph, with mutation and aliasing resolved. Lists everything that it refuses at once.
Method import_program(const pt2::Program& program, const ImportOptions& options = {});

// A lazy constant that reads from the file.
Constant stored_constant(const StoredTensor& tensor);

}  // namespace ptec::inline importing

#include "api/inspect.h"

#include "runtime/description.h"
#include "runtime/load.h"

namespace ptec::inline api {

Description inspect(const std::string& path, bool with_graph, const LoadOptions& options) {
  return is_program(path) ? describe(StoredProgram(path, options), with_graph)
                          : describe(load_method(path, options), with_graph);
}

}  // namespace ptec::inline api

#pragma once

#include "report/description.h"
#include "runtime/stored_program.h"

namespace ptec::inline runtime {

// This simplifies the method's graph.
Description describe(const Method& method, bool with_graph);
Description describe(const StoredProgram& stored, bool with_graph);

}  // namespace ptec::inline runtime

// What an export assumes of sizes and data, as checks. With ImportOptions::drop_checks, these add nothing.
#pragma once

#include "import/scope.h"

namespace ptec::inline importing {

// Adds the program's guards on its inputs. Refuses one that cannot hold, or that ptec cannot read.
void import_guards(Scope& scope, const pt2::Program& program);
// Checks the bounds of the sizes that the last node took from its data.
void check_assumptions(Scope& scope);

// Gives the export's number `name` the value of the rank-0 input `x`, or checks that it has that value already.
void bind_integer_input(Scope& scope, const std::string& name, Value x);

}  // namespace ptec::inline importing

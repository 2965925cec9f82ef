// What a method does before its graph runs.
#pragma once

#include "backends/assembler.h"

namespace ptec::inline backends {

// Makes the call fail on sizes that the inputs' types or the method's guards rule out. `declared` has the value of each
// of the graph's inputs.
void emit_input_checks(const Method& method, const std::vector<int>& declared, Assembler& out);
// Declares the state that the method shares with others, and gives it its initial values if no method has yet.
// Returns its values by name.
std::map<std::string, int> emit_shared_state(const StatePlan& plan, Assembler& out);

}  // namespace ptec::inline backends

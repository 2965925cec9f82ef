#pragma once

#include "ir/pass.h"

namespace ptec::inline engine {

// Forms that have fast steps, for ops that have none as they are. An op's own decomposition may be another.
std::vector<Rule> engine_lowerings();
// Rewrites the graph into such forms. Its bodies are left alone.
void lower_for_engine(Graph& graph);

}  // namespace ptec::inline engine

#pragma once

#include "backends/target.h"
#include "compiler/options.h"

namespace ptec::inline compiler {

// Every pass of a compile but the simplifying ones, and those that a target adds. `chain` is as Targets has it.
void add_passes(Pipeline& pipeline, const CompileOptions& options, const std::vector<const Backend*>& chain,
                const Capabilities& chosen);

}  // namespace ptec::inline compiler

// The parts of a method's report that are read from its graph and its instructions.
#pragma once

#include "backends/emit.h"
#include "report/report.h"

namespace ptec::inline compiler {

// Adds the nodes that the backend has just left out of its partitions, each with the reason.
void list_fallbacks(const Graph& graph, const Backend& backend, MethodReport& report);
// Fills in the report's backends, and what the program needs of them.
void name_backends(const std::vector<const Backend*>& chain, const pte::Program& program, Report& report);
// Adds to the counts of ops and calls, once the graph is partitioned.
void count_ops(const Graph& graph, const std::vector<const Backend*>& chain, MethodReport& report);
// The ops of the program's last method. The first `earlier_blobs` blobs are other methods' weights.
std::vector<MethodReport::Op> list_ops(const Emitted& emitted, const ProgramBuilder& builder,
                                       const std::vector<const Backend*>& chain, size_t earlier_blobs);

}  // namespace ptec::inline compiler

// The parts of a method's report that are read from its graph and its instructions.
#pragma once

#include "api/report.h"
#include "backends/emit.h"

namespace ptec {

// Adds the nodes that the backend has just left out of its partitions, each with the reason.
void list_fallbacks(const Graph& graph, const Backend& backend, MethodReport& report);
// Adds to the counts of ops and calls, once the graph is partitioned.
void count_ops(const Graph& graph, const Backend& chosen, MethodReport& report);
std::vector<MethodReport::Port> describe_ports(const Method& method);
// The ops of the program's last method. The first `earlier_blobs` blobs are other methods' weights.
std::vector<MethodReport::Op> list_ops(const Emitted& emitted, const ProgramBuilder& builder, size_t earlier_blobs);

}  // namespace ptec

#pragma once

#include "api/report.h"
#include "backends/emit.h"

namespace ptec {

// Whether a node that is in no partition costs a kernel call.
bool is_work(const Node& node);
// The memory that a delegate needs if it plans as well as we would. Time counts the nodes that are not constants.
std::vector<Lifetime> intermediates(const Graph& body);
// The ops of the program's last method. The first `earlier_blobs` blobs are other methods' weights.
std::vector<MethodReport::Op> list_ops(const Emitted& emitted, const ProgramBuilder& builder, size_t earlier_blobs);

}  // namespace ptec

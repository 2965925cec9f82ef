#pragma once

#include "backends/qnn/compiler.h"
#include "base/worker.h"

namespace ptec::qnn {

// Starts a process that loads the library, and answers the requests of wire.h until it is hung up on.
std::unique_ptr<WorkerProcess> start_worker(const Compiler::Options& options);

}  // namespace ptec::qnn

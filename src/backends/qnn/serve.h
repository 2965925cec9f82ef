#pragma once

#include "backends/qnn/compiler.h"
#include "base/worker.h"

namespace ptec::qnn {

// The worker's life: it loads the library, and answers the requests of wire.h until the channel closes.
void serve(Channel& channel, const Compiler::Options& options);

}  // namespace ptec::qnn

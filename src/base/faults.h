// How a process that is ours alone ends when no exception can get out. A library must not call these.
#pragma once

#include "base/error.h"

namespace ptec {

// From now on, running out of memory where nothing catches it calls `tell`, which must not allocate, and ends the
// process with status 1.
void refuse_when_out_of_memory(void (*tell)());
// The same for a mapped file that can no longer be read. Signals that end the process leave no unfinished file either.
void refuse_on_faults(void (*tell)(const Error&));

}  // namespace ptec

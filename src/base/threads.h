#pragma once

#include <cstddef>
#include <functional>

namespace ptec {

// How many CPUs this process may run on, and its container may use.
int available_cpus();

// Calls `task` for 0 to count - 1, starting them in order, on the caller's thread and up to `max_threads` - 1 new
// ones, as CPUs allow. After an exception no more start, and that of the lowest index is passed on, as in a plain loop.
void parallel_for(size_t count, int max_threads, const std::function<void(size_t)>& task);

}  // namespace ptec

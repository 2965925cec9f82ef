#pragma once

#include <cstdint>

namespace ptec {

// Settings for a process that is ours alone. A library must not call this.
void prepare_process();
bool stdout_is_terminal();
bool stderr_is_terminal();
uint64_t peak_resident_bytes();

}  // namespace ptec

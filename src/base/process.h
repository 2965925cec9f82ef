#pragma once

namespace ptec {

// Settings for a process that is ours alone. A library must not call this.
void prepare_process();
bool stderr_is_terminal();

}  // namespace ptec

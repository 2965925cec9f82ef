// What surrounds the process.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ptec {

// Empty if it is not set.
std::string environment_variable(const char* name);
// The file that this process runs, with links followed. Empty if the system does not say.
std::string executable_path();
// The same file, whatever the current folder becomes.
std::string absolute_path(const std::string& path);
// PTEC_PYTHON, or else that of the environment that the command is installed in, or else the active one's.
std::string find_python();
// The paths that match `pattern`, with its shell wildcards, under `folder`, which is taken literally. Sorted.
std::vector<std::string> glob_under(const std::string& folder, const std::string& pattern);

bool stdin_is_terminal();
// From standard input, without its ending. Nothing once there are no more.
std::optional<std::string> read_line();

}  // namespace ptec

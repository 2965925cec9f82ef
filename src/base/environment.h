// What surrounds the process.
#pragma once

#include <optional>
#include <string>

namespace ptec {

// Empty if it is not set.
std::string environment_variable(const char* name);
// Empty if it is not known.
std::string home_folder();
// Where the user's `ptec`, or any other program that hosts us, is installed. Empty if the system does not say.
std::string command_folder();
// PTEC_PYTHON, or else that of the environment that the command is installed in, or else the active one's.
std::string find_python();

bool stdin_is_terminal();
// From standard input, without its ending. Nothing once there are no more.
std::optional<std::string> read_line();

}  // namespace ptec

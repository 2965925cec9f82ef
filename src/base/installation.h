// Where an installation keeps its parts. The launcher uses this too, so it needs no library.
#pragma once

#include <string>
#include <vector>

namespace ptec {

// In a wheel, the command lies in this folder beside the package, with the libraries that it needs.
constexpr const char* wheel_libraries = "ptec.libs";
// The launcher leaves its own path in this.
constexpr const char* launcher_variable = "PTEC_LAUNCHER";

// The folders in which pip may have put packages, if it puts their scripts in a folder under `prefix`. Sorted.
std::vector<std::string> package_folders(const std::string& prefix);
// Of the command in a folder.
std::string command_in(const std::string& folder);
// The `ptec` that was built or installed with the library or Python module that holds this code. Empty if it is gone.
std::string sibling_command();

}  // namespace ptec

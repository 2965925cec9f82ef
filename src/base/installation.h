// Where an installation keeps its parts. The launcher uses this too, so it needs no library.
#pragma once

#include <filesystem>
#include <vector>

namespace ptec {

// In a wheel, the command lies in this folder beside the package, with the libraries that it needs.
constexpr const char* wheel_libraries = "ptec.libs";
// The launcher leaves its own path in this.
constexpr const char* launcher_variable = "PTEC_LAUNCHER";

// The folders in which pip may have put packages, if it puts their scripts in a folder under `prefix`. Sorted.
std::vector<std::filesystem::path> package_folders(const std::filesystem::path& prefix);
// The `ptec` that was built or installed with the library or Python module that holds this code. Empty if it is gone.
std::filesystem::path sibling_command();

}  // namespace ptec

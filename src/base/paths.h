// Paths as text, which keep the spelling that the user gave them. On Windows a backslash separates too.
#pragma once

#include <string>

namespace ptec {

// These two make up the path. The folder ends with its separator, or is empty.
std::string folder_part(const std::string& path);
std::string name_part(const std::string& path);
std::string without_final_separators(const std::string& path);
// The folder that a file or folder is in, with no separator at its end.
std::string parent_of(const std::string& path);
// The same file, whatever the current folder becomes.
std::string absolute_path(const std::string& path);
// Absolute, and without `.` or `..`. Links are not followed.
std::string normal_path(const std::string& path);

}  // namespace ptec

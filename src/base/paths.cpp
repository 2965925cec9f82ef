#include "base/paths.h"

#include "base/os/os.h"

namespace ptec {

std::string folder_part(const std::string& path) {
  return path.substr(0, path.find_last_of(os::conventions.separators) + 1);
}

std::string name_part(const std::string& path) { return path.substr(folder_part(path).size()); }

std::string without_final_separators(const std::string& path) {
  return path.substr(0, path.find_last_not_of(os::conventions.separators) + 1);
}

std::string parent_of(const std::string& path) {
  return without_final_separators(folder_part(without_final_separators(path)));
}

std::string absolute_path(const std::string& path) { return os::absolute_path(path); }

std::string normal_path(const std::string& path) {
  return os::text_of(os::path_of(absolute_path(path)).lexically_normal());
}

}  // namespace ptec

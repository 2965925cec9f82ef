#include "base/environment.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "base/file.h"

namespace ptec {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string executable_path() {
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(readlink("/proc/self/exe", path.data(), path.size()), 0));
  return path;
}

std::string absolute_path(const std::string& path) {
  std::string folder(PATH_MAX, '\0');
  if (path.starts_with('/') || !getcwd(folder.data(), folder.size())) return path;
  return folder.substr(0, folder.find('\0')) + '/' + path;
}

std::string find_python() {
  if (std::string named = environment_variable("PTEC_PYTHON"); !named.empty()) return named;
  const std::string command = executable_path(), beside = command.substr(0, command.rfind('/') + 1);
  const std::string active = environment_variable("VIRTUAL_ENV");
  if (file_exists(beside + "python3") && (active.empty() || file_exists(beside + "../pyvenv.cfg")))
    return beside + "python3";
  return active.empty() ? "python3" : active + "/bin/python3";
}

std::vector<std::string> glob_under(const std::string& folder, const std::string& pattern) {
  std::string escaped;
  for (const char letter : folder) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  glob_t found{};
  std::vector<std::string> paths;
  if (glob((escaped + "/" + pattern).c_str(), GLOB_NOSORT, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::ranges::sort(paths);  // glob's own order follows the locale.
  return paths;
}

bool stdin_is_terminal() { return isatty(STDIN_FILENO) == 1; }

std::optional<std::string> read_line() {
  std::string line;
  for (int letter = std::getchar(); letter != '\n'; letter = std::getchar()) {
    if (letter == EOF) return line.empty() ? std::nullopt : std::optional(line);
    line += static_cast<char>(letter);
  }
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

}  // namespace ptec

#include "base/environment.h"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>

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

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "base/os/posix/posix.h"

namespace ptec::os {

void prepare_process() {
  // Past a limit on file size, a write then fails with a message instead of killing us.
  std::signal(SIGXFSZ, SIG_IGN);
  tune_allocator();
}

std::vector<std::string> arguments(int count, char** words) { return {words + std::min(count, 1), words + count}; }

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

void set_environment_variable(const char* name, const std::string& value) {
  if ((value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1)) != 0) throw_errno();
}

std::string module_path() {
  Dl_info about{};
  if (!dladdr(&conventions, &about) || !about.dli_fname) return {};
  std::error_code missing;
  return std::filesystem::canonical(about.dli_fname, missing);
}

uint64_t process_id() { return getpid(); }

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

bool is_terminal(Stream stream) { return isatty(static_cast<int>(stream)) == 1; }

std::optional<std::string> read_line() {
  std::string line;
  for (int letter = std::getchar(); letter != '\n'; letter = std::getchar()) {
    if (letter == EOF) return line.empty() ? std::nullopt : std::optional(line);
    line += static_cast<char>(letter);
  }
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

void exit_now(int status) { _exit(status); }

void* load_symbol(const std::string& path, const char* symbol) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  return dlsym(library, symbol);
}

}  // namespace ptec::os

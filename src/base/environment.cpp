#include "base/environment.h"

#include "base/file.h"
#include "base/installation.h"
#include "base/os/os.h"
#include "base/paths.h"

namespace ptec {

std::string environment_variable(const char* name) { return os::environment_variable(name); }

std::string home_folder() { return environment_variable(os::conventions.home_variable); }

std::string command_folder() {
  const std::string launcher = environment_variable(launcher_variable);
  return parent_of(launcher.empty() ? os::executable_path() : launcher);
}

std::string find_python() {
  if (std::string named = environment_variable("PTEC_PYTHON"); !named.empty()) return named;
  const std::string folder = command_folder(), active = environment_variable("VIRTUAL_ENV");
  std::string beside = folder + '/' + os::conventions.python;
  if (file_exists(beside) && (active.empty() || file_exists(folder + "/../pyvenv.cfg"))) return beside;
  if (!active.empty()) return fmt::format("{}/{}/{}", active, os::conventions.scripts_folder, os::conventions.python);
  // Windows has it above the scripts, except in a virtual environment.
  const std::string above = parent_of(folder) + '/' + os::conventions.python;
  return os::conventions.family == os::Family::windows && file_exists(above) ? above : os::conventions.python;
}

bool stdin_is_terminal() { return os::is_terminal(os::Stream::input); }

std::optional<std::string> read_line() { return os::read_line(); }

}  // namespace ptec

// The `ptec` that a wheel puts among the scripts. The real one needs the wheel's libraries, and the tools that bundle
// those can link to them only from inside the folder of packages. Their own stand-in would start Python each time.
#include <cstdio>

#include "base/installation.h"
#include "base/os/os.h"
#include "base/paths.h"

namespace ptec {
namespace {

// Several Pythons may share a prefix, each with a release of its own.
std::string installed_command(const std::string& launcher) {
  for (const std::string& folder : package_folders(parent_of(parent_of(launcher))))
    if (os::status_of(folder + "/ptec-" PTEC_VERSION ".dist-info")) return command_in(folder + '/' + wheel_libraries);
  throw std::runtime_error("the package is not installed around " + launcher);
}

}  // namespace
}  // namespace ptec

int main(int argc, char** argv) {
  using namespace ptec;
  try {
    const std::string launcher = os::executable_path();
    std::vector<std::string> command = os::arguments(argc, argv);
    command.insert(command.begin(), installed_command(launcher));
    os::set_environment_variable(launcher_variable, launcher);
    os::run_instead(command);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: ptec cannot start: %s\n  help: install it again, and do not move its command\n",
                 error.what());
    return 1;
  }
}

#include "base/installation.h"

#include <algorithm>

#include "base/os/os.h"
#include "base/paths.h"

namespace ptec {
namespace {

// As the library was loaded, since the host may change its current folder.
const std::string module_folder = parent_of(os::module_path());

}  // namespace

std::vector<std::string> package_folders(const std::string& prefix) {
  // For pip's --target, and then Windows.
  std::vector<std::string> folders{prefix, prefix + "/Lib/site-packages", prefix + "/site-packages"};
  for (const std::string& lib : {prefix + "/lib/", prefix + "/lib64/"}) {
    std::error_code failure;
    for (std::filesystem::directory_iterator at(os::path_of(lib), failure), end; at != end; at.increment(failure))
      if (const std::string name = os::text_of(at->path().filename()); name.starts_with("python"))
        folders.insert(folders.end(), {lib + name + "/site-packages", lib + name + "/dist-packages"});
  }
  std::erase_if(folders, [](const std::string& folder) { return !os::status_of(folder); });
  std::ranges::sort(folders);
  return folders;
}

std::string command_in(const std::string& folder) { return folder + "/ptec" + os::conventions.program_suffix; }

std::string sibling_command() {
  if (module_folder.empty()) return {};
  // A wheel, a build folder, and a prefix whose libraries are in lib/ or a folder of it.
  const std::string folders[] = {std::string("../") + wheel_libraries, ".", "../bin", "../../bin"};
  for (const std::string& folder : folders) {
    std::string command = command_in(module_folder + '/' + folder);
    if (const auto status = os::status_of(command); status && status->kind == os::FileStatus::Kind::regular)
      return command;
  }
  return {};
}

}  // namespace ptec

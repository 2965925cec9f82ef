#include "base/installation.h"

#include <algorithm>

#include "base/os/os.h"

namespace ptec {
namespace {

// As the library was loaded, since the host may change its current folder.
const os::Path module_folder = os::module_path().parent_path();

}  // namespace

std::vector<os::Path> package_folders(const os::Path& prefix) {
  // For pip's --target, and then Windows.
  std::vector<os::Path> folders{prefix, prefix / "Lib/site-packages", prefix / "site-packages"};
  for (const char* lib : {"lib", "lib64"}) {
    std::error_code unreadable;
    for (std::filesystem::directory_iterator at(prefix / lib, unreadable), end; at != end; at.increment(unreadable))
      if (at->path().filename().string().starts_with("python"))
        folders.insert(folders.end(), {at->path() / "site-packages", at->path() / "dist-packages"});
  }
  std::erase_if(folders, [](const os::Path& folder) { return !os::status_of(folder); });
  std::ranges::sort(folders);
  return folders;
}

os::Path sibling_command() {
  if (module_folder.empty()) return {};
  // A wheel, a build folder, and a prefix whose libraries are in lib/ or a folder of it.
  for (const os::Path& folder : {os::Path("..") / wheel_libraries, {"."}, {"../bin"}, {"../../bin"}}) {
    os::Path command = module_folder / folder / (std::string("ptec") + os::conventions.program_suffix);
    if (const auto status = os::status_of(command); status && status->kind == os::FileStatus::Kind::regular)
      return command;
  }
  return {};
}

}  // namespace ptec

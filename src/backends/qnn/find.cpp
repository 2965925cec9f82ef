#include "backends/qnn/compiler.h"
#include "backends/qnn/host.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/installation.h"
#include "base/text.h"

namespace ptec::qnn {
namespace {

constexpr std::string_view how_to_get =
    "run `pip install onnxruntime-qnn==2.7.0`, or give the folder of a QAIRT SDK with --qnn-libs or QNN_SDK_ROOT";

bool holds_libraries(const std::string& folder) {
  return file_exists(folder + '/' + host_files().htp) && file_exists(folder + '/' + host_files().system);
}

// A place that the user named is never passed over for another.
std::string named_folder(const std::string& root, std::string_view source) {
  const HostFiles files = host_files();
  for (const std::string& folder : {root + '/' + files.sdk_folder, root})
    if (holds_libraries(folder)) return folder;
  throw Error("Qualcomm's libraries are not in {}, which {} names", root, source)
      .note("{} and {} must be there, or under {}", files.htp, files.system, files.sdk_folder)
      .help("{}", how_to_get);
}

// Where Python may be installed, the likeliest first.
std::vector<std::string> python_prefixes() {
  std::vector<std::string> prefixes{environment_variable("VIRTUAL_ENV"), environment_variable("CONDA_PREFIX")};
  const std::string path = environment_variable("PATH");
  // On Windows an interpreter may lie in its prefix itself.
  const auto add_around = [&](std::string_view folder) {
    prefixes.insert(prefixes.end(), {fmt::format("{}/..", folder), std::string(folder)});
  };
  for (const std::string_view folder : split(path, os::conventions.list_separator))
    if (os::path_of(folder).is_absolute() && file_exists(fmt::format("{}/{}", folder, os::conventions.python)))
      add_around(folder);
  if (const std::string own = command_folder(); !own.empty()) add_around(own);
  prefixes.push_back(environment_variable("PYTHONUSERBASE"));
  if (const std::string home = home_folder(); !home.empty()) prefixes.push_back(home + "/.local");
  prefixes.insert(prefixes.end(), {"/usr/local", "/usr"});
  std::erase(prefixes, "");
  return prefixes;
}

}  // namespace

std::string find_libraries(const std::string& given) {
  host_files();  // Refuses a host that has none.
  if (!given.empty()) return named_folder(given, "--qnn-libs");
  if (const std::string sdk = environment_variable("QNN_SDK_ROOT"); !sdk.empty())
    return named_folder(sdk, "QNN_SDK_ROOT");
  for (const std::string& prefix : python_prefixes())
    for (const std::string& packages : package_folders(prefix))
      for (const char* within : {"onnxruntime_qnn", "onnxruntime_qnn/libs/amd64"})
        if (std::string folder = packages + '/' + within; holds_libraries(folder)) return folder;
  throw Error("the QNN backend needs Qualcomm's libraries, and none were found").help("{}", how_to_get);
}

}  // namespace ptec::qnn

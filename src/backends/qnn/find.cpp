#include "backends/qnn/compiler.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"

namespace ptec::qnn {
namespace {

constexpr std::string_view how_to_get =
    "run `pip install onnxruntime-qnn==2.7.0`, or give the folder of a QAIRT SDK with --qnn-libs or QNN_SDK_ROOT";

bool holds_libraries(const std::string& folder) {
  return file_exists(folder + "/libQnnHtp.so") && file_exists(folder + "/libQnnSystem.so");
}

// A place that the user named is never passed over for another.
std::string named_folder(const std::string& root, std::string_view source) {
  for (const std::string& folder : {root + "/lib/x86_64-linux-clang", root})
    if (holds_libraries(folder)) return folder;
  throw Error("Qualcomm's libraries are not in {}, which {} names", root, source)
      .note("libQnnHtp.so and libQnnSystem.so must be there, or under lib/x86_64-linux-clang")
      .help("{}", how_to_get);
}

// Where Python may be installed, the likeliest first.
std::vector<std::string> python_prefixes() {
  std::vector<std::string> prefixes{environment_variable("VIRTUAL_ENV"), environment_variable("CONDA_PREFIX")};
  const std::string path = environment_variable("PATH");
  for (const std::string_view folder : split(path, ':'))
    if (folder.starts_with('/') && file_exists(fmt::format("{}/python3", folder)))
      prefixes.push_back(fmt::format("{}/..", folder));
  if (const std::string self = executable_path(); !self.empty())
    prefixes.push_back(self.substr(0, self.rfind('/')) + "/..");
  prefixes.push_back(environment_variable("PYTHONUSERBASE"));
  if (const std::string home = environment_variable("HOME"); !home.empty()) prefixes.push_back(home + "/.local");
  prefixes.insert(prefixes.end(), {"/usr/local", "/usr"});
  std::erase(prefixes, "");
  return prefixes;
}

}  // namespace

std::string find_libraries(const std::string& given) {
  if (!given.empty()) return named_folder(given, "--qnn-libs");
  if (const std::string sdk = environment_variable("QNN_SDK_ROOT"); !sdk.empty())
    return named_folder(sdk, "QNN_SDK_ROOT");
  for (const std::string& prefix : python_prefixes())
    for (const char* lib : {"lib", "lib64"})
      for (const std::string& folder : glob_under(prefix, fmt::format("{}/python3*/*-packages/onnxruntime_qnn", lib)))
        if (holds_libraries(folder)) return folder;
  throw Error("the QNN backend needs Qualcomm's libraries, and none were found").help("{}", how_to_get);
}

}  // namespace ptec::qnn

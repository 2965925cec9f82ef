#pragma once

#include "base/error.h"
#include "base/os/os.h"

namespace ptec::qnn {

// What Qualcomm calls its libraries for a host, and where an SDK has them.
struct HostFiles {
  const char *htp, *system, *sdk_folder;
};

inline HostFiles host_files(os::Family family = os::conventions.family) {
  if (family == os::Family::macos)
    throw Error("the QNN backend needs Qualcomm's libraries, and Qualcomm makes none for macOS")
        .help("compile for the NPU on x86-64 Linux or Windows, such as in a container");
  if (family == os::Family::windows) return {"QnnHtp.dll", "QnnSystem.dll", "lib/x86_64-windows-msvc"};
  return {"libQnnHtp.so", "libQnnSystem.so", "lib/x86_64-linux-clang"};
}

}  // namespace ptec::qnn

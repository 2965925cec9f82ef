// What a user can choose among the backends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ptec::inline backends {

// The kind of CPU that a program is tuned for. It runs on any.
enum class Cpu : uint8_t { arm, x86 };

// For a backend on an NPU.
struct NpuOptions {
  std::string soc;           // One of known_socs(), or such as "id=87,arch=81,vtcm=8". Empty is SM8650.
  std::string libraries;     // The folder of Qualcomm's libraries, or of their SDK. Empty looks for them.
  bool any_version = false;  // Accept libraries of a release that ptec was not tested with.
  std::string performance_mode = "default";  // One of performance_modes().
  int optimization = 3;
  bool share_weights = true;                 // Between methods, on the chips that can.
  int64_t context_limit = int64_t{1} << 32;  // The most bytes that a device loads as one compiled partition.
  // Whether to run each partition on the emulator, and move what it gets wrong. Unset, that is done if it is quick.
  std::optional<bool> check;
  std::vector<std::string> keep_cpu;  // Patterns of module paths or op names, in which * is any text.
};
struct Soc {
  std::string name;
  int id, hexagon, vtcm_mb;
  bool fp16, estimates;  // The second says whether Qualcomm's compiler estimates its cycles.
};
std::vector<Soc> known_socs();
std::vector<std::string> performance_modes();

// The first is the default.
std::vector<std::string> backend_names();
std::vector<std::string> runtime_names();
// The backend that a quantization scheme is for.
std::string backend_for(const std::string& scheme);

// The first that takes NpuOptions.
std::string npu_backend();

}  // namespace ptec::inline backends

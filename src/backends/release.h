#pragma once

#include "base/error.h"

namespace ptec::inline backends {

// The releases of ExecuTorch that programs are tested on.
enum class Runtime : uint8_t { v1_0, v1_1, v1_2, v1_3, v1_4, v1_5, v1_6 };
constexpr Runtime newest_runtime = Runtime::v1_6;
// Apps often ship an old release. For 1.0, sines and cosines would have to leave XNNPACK.
constexpr Runtime default_runtime = Runtime::v1_1;
inline std::string to_string(Runtime runtime) { return fmt::format("1.{}", static_cast<int>(runtime)); }

}  // namespace ptec::inline backends

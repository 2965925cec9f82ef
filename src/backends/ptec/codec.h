#pragma once

#include "backends/codec.h"

namespace ptec::delegate {

constexpr std::string_view library_name = "libptec_executorch";

const DelegateCodec& payload_codec();

}  // namespace ptec::delegate

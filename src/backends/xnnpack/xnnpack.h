#pragma once

#include "backends/backend.h"

namespace ptec::xnnpack {

const Backend& backend(Runtime runtime = Runtime::v1_6);
extern const EncodingRules encoding_rules;

}  // namespace ptec::xnnpack

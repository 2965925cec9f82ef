#pragma once

#include "backends/backend.h"

namespace ptec::xnnpack {

const Backend& backend(Runtime runtime = default_runtime);
extern const EncodingRules encoding_rules;

}  // namespace ptec::xnnpack

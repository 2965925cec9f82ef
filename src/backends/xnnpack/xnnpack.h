#pragma once

#include "backends/backend.h"

namespace ptec::xnnpack {

const Backend& backend(Runtime runtime = Runtime::v1_6);

}  // namespace ptec::xnnpack

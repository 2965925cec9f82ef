#pragma once

#include "backends/backend.h"

namespace ptec::xnnpack {

const Backend& backend();

}  // namespace ptec::xnnpack

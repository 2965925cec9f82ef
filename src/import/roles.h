#pragma once

#include "ir/method.h"

namespace ptec::inline importing {

// Lists the method's state, and finds which buffers are KV caches.
void classify_state(Method& method);
// Neither an export nor a program says what its ports are for. This is the one place that tells from their types.
void infer_roles(Method& method);

}  // namespace ptec::inline importing

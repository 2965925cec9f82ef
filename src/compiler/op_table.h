#pragma once

#include "report/op_table.h"

namespace ptec::inline compiler {

// Offers a typical use of each op, in each dtype, to every backend.
OpTable probe_backends();

}  // namespace ptec::inline compiler

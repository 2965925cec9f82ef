#include "api/ops.h"

#include "compiler/op_table.h"

namespace ptec::inline api {

OpTable op_table() { return probe_backends(); }

}  // namespace ptec::inline api

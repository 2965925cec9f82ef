#pragma once

#include "report/op_table.h"

namespace ptec::inline api {

OpTable op_table();

}  // namespace ptec::inline api

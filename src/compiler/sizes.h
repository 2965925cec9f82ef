// What a program asks of a model's sizes. Each refusal gives the flags to add.
#pragma once

#include "ir/method.h"

namespace ptec::inline compiler {

// A program's memory is planned ahead, so every size in it needs a bound.
void require_bounds(const Method& method);
// For the NPU.
void require_fixed_sizes(const Method& method);

}  // namespace ptec::inline compiler

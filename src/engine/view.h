#pragma once

#include "engine/step.h"

namespace ptec {

// A value as part of another's memory, so that the permutes and slices between them cost nothing. Strides count
// elements.
struct View {
  // Of the value's own memory.
  static View of(Value x);
  // Looks through the ops that made `x`.
  static View behind(Value x);

  Value base;
  Size offset;
  Shape sizes, strides;
};

}  // namespace ptec

// The calls in one file of arrays, which may be stacked along a first axis, or follow one another.
#pragma once

#include "runtime/sample_calls.h"

namespace ptec::inline runtime {

struct StackedCall {
  enum Form : uint8_t {
    whole,
    at_index,  // The arrays have an axis more than the inputs.
    in_rows,   // Their first axis is longer than the model's batch.
  };
  size_t first_array = 0, arrays = 0;
  Form form = whole;
  int64_t first_row = 0, rows = 1;
  int64_t repeated_rows = 0;  // Of those, how many lie past the end, and so repeat the last.

  Arrays cut_from(const Arrays& all) const;
};

// Arrays that fit the model in no such way are left whole, for the call to refuse.
std::vector<StackedCall> stacked_calls(const Method& method, const Arrays& arrays, SampleUse use);

}  // namespace ptec::inline runtime

// Integers and bools that follow from floats may differ where those floats all but tie, and nowhere else.
#pragma once

#include "verify/compare.h"

namespace ptec::inline verification {

// How far a program's floats may be from the export's.
struct Rounding {
  double snr;        // In dB.
  bool full_floats;  // Whether it computes in the export's own f32 or f64, so that its inputs at least are not rounded.
};

// Whether that much rounding could turn the reference's `output` in this call from `expected` into `actual`.
bool near_ties_explain(const Replay& reference, Value output, const Tensor& actual, const Tensor& expected,
                       const Rounding& rounding, int threads);

// How many of their elements differ. They have the same dtype and sizes.
int64_t count_differing(const Tensor& a, const Tensor& b);

}  // namespace ptec::inline verification

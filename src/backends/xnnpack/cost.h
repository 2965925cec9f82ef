// What XNNPACK's nodes cost, by formulas that follow its kernels' loops, with rates that were fitted to single layers.
#pragma once

#include "backends/options.h"
#include "backends/xnnpack/plan.h"

namespace ptec::xnnpack {

// Of one kind of arithmetic, in the kernels for products.
struct ProductRates {
  double in_matrix, in_window, in_depthwise;  // For each multiply-add.
  double per_tap, per_output;                 // For each element of the result.
  int64_t columns, depth;                     // A kernel works on whole multiples of these.
  double per_leftover = 0;  // For each input of a tap beyond a multiple of 4, which a slower loop takes.
};

// In instructions of a Cortex-A76, or in nanoseconds of one x86 core with AVX2.
struct CostModel {
  std::string_view unit;
  ProductRates floats, bytes, dynamic_bytes, dynamic_nibbles;
  // For each element.
  double arithmetic, function, conversion, copy, transposition, packing, transposed_packing, pooling, resizing;
  double per_run;          // Of elements that are copied together.
  double per_weight_byte;  // Which a count of instructions cannot show.
  double per_node;

  double of(const Plan& plan) const;
  // Whether a convolution, in any layout, is clearly slower with 8 bits than in float.
  bool is_slower_in_bytes(const Node& conv) const;
};

const CostModel& cost_model(Cpu cpu);

}  // namespace ptec::xnnpack

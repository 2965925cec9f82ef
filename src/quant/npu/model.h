// The engine's model of an NPU: the same graph, with the NPU's rounding written into it.
#pragma once

#include "quant/rules.h"

namespace ptec::inline quant {

constexpr float largest_half = 65504, smallest_half = 0x1p-14F;

// What a mask adds to a hidden key's score. Twice this still fits fp16, so that a causal mask and another may add up.
constexpr double hidden_score = -30000;

struct Perturbation {
  uint64_t seed = 0;
  // Whether quantized ops may also be off by up to a step, as an integer kernel may be. For judging by how much two
  // correct runs can differ.
  bool dither = false;
  // By how many steps each of their results is then off the same way, as where a kernel breaks ties upwards.
  double lean = 0;
};

// One that planning may change, or keep while it changes the other. They share their constants.
Body copy_of(const Graph& graph);

// Floats on the NPU are rounded to fp16, overflow included, with the errors of its functions as seeded noise. Integers
// wrap at 32 bits. Quantized ops round as their types say already.
Body as_on_npu(const Graph& graph, const NpuArithmetic& npu, Perturbation perturbation = {});

}  // namespace ptec::inline quant

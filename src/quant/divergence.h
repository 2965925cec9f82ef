// How far a language model's predictions have moved.
#pragma once

#include "ir/tensor.h"

namespace ptec::inline quant {

// Turns f32 logits, with the vocabulary on their last axis, into the logarithms of probabilities, in place.
Tensor to_log_probabilities(Tensor logits);
// KL(exact || other) of two such, as a mean over the positions.
double mean_divergence(const Tensor& exact, const Tensor& other);

}  // namespace ptec::inline quant

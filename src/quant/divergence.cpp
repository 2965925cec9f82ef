#include "quant/divergence.h"

#include <cmath>

#include "kernels/kernels.h"

namespace ptec::inline quant {

Tensor to_log_probabilities(Tensor logits) {
  for (int64_t at = 0; at < logits.count(); at += logits.size(-1))
    kernels::chosen().log_softmax(logits.data<float>() + at, logits.size(-1), logits.data<float>() + at);
  return logits;
}

// The terms p (r - 1 - log r) have the same sum as the usual ones, and none is negative, so small figures stay exact.
double mean_divergence(const Tensor& exact, const Tensor& other) {
  constexpr float negligible = -14;
  const float *log_p = exact.data<float>(), *log_q = other.data<float>();
  double sum = 0;
  for (int64_t k = 0, count = exact.count(); k < count; ++k) {
    if (log_p[k] < negligible && log_q[k] < negligible) continue;
    const double log_ratio = log_q[k] - log_p[k];
    sum += std::exp(log_p[k]) * (std::expm1(log_ratio) - log_ratio);
  }
  return sum * static_cast<double>(exact.size(-1)) / static_cast<double>(exact.count());
}

}  // namespace ptec::inline quant

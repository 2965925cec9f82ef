#pragma once

#include <cstdint>
#include <string>

namespace ptec::inline report {

struct Quality {
  std::string model;
  std::string scheme;     // Empty if there is none, and the model was measured as it is.
  int64_t tokens = 0;     // How many were predicted: all but those that start a text, or else the first.
  int64_t window = 0;     // The text was read this many at a time, each time with an empty cache.
  double perplexity = 0;  // Of the model as it is.
  // These three are set only with a scheme.
  double quantized_perplexity = 0;
  double top1_agreement = 0;  // The share of positions at which both find the same token likeliest.
  double kl_divergence = 0;   // The mean of KL(model || quantized), in nats.
  double seconds = 0;
  std::string ran_on;  // The stock runtime's name, or empty for ptec's engine.

  std::string summary() const;
  std::string json() const;
};

}  // namespace ptec::inline report

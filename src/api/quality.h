// What quantizing costs a language model, on a text.
#pragma once

#include "api/compile.h"

namespace ptec {

struct Quality {
  std::string model;
  std::string scheme;     // Empty if there is none, and the model was measured as it is.
  int64_t tokens = 0;     // How many were predicted: all but the first.
  int64_t window = 0;     // The text was read this many at a time, each time with an empty cache.
  double perplexity = 0;  // Of the model as it is.
  // These three are set only with a scheme.
  double quantized_perplexity = 0;
  double top1_agreement = 0;  // The share of positions at which both find the same token likeliest.
  double kl_divergence = 0;   // The mean of KL(model || quantized), in nats.
  double seconds = 0;

  std::string summary() const;
  std::string json() const;
};

// `path` is a checkpoint's folder, a decoder's export, or without a scheme, a program. A window of 0 is 512, or the
// model's context if that is less. 0 threads means every CPU.
Quality measure_quality(const std::string& path, const std::vector<int64_t>& tokens, const CompileOptions& options = {},
                        int threads = 0, int64_t window = 0);

// The integers of a .npy, .npz or .safetensors file, one array after another.
std::vector<int64_t> read_tokens(const std::string& path);

}  // namespace ptec

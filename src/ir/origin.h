#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace ptec {

// Where a node must run, in a program for an NPU.
struct Placement {
  enum Kind : uint8_t {
    anywhere,
    in_float,  // It is not quantized.
    on_cpu,    // Nor is it done in fp16.
    on_host,   // The same, and by design, so it is not reported as a fallback.
  };
  Kind kind = anywhere;
  std::string reason;
};

// Where a node came from, in the user's terms. Rewrites carry it on, and so the placement too.
struct Origin {
  std::string module;  // Such as "layer1.0.conv1". Empty for the model's own forward().
  std::string op;      // Such as "aten.conv2d.default".
  std::string source;  // Such as "resnet.py:96".
  Placement placement;
};
std::string to_string(const Origin& origin);

// One error for many: "it has N ops that `verdict`", with the layers that share a reason on one line.
Error summarize(const std::vector<std::pair<Origin, Error>>& refusals, std::string_view verdict);

}  // namespace ptec

// What the builders share. Each plan_ function returns whether the op is one of its own.
#pragma once

#include "backends/qnn/plan.h"
#include "ops/conv.h"
#include "quant/npu/model.h"

namespace ptec::qnn {

// Up to this many, the compiler packs neighbouring pixels into the channels, and loses track of the groups.
constexpr int64_t most_ungrouped_channels = 4;

bool plan_math(Plan& plan, const Op& op);
bool plan_movement(Plan& plan, const Op& op);
bool plan_layers(Plan& plan, const Op& op);

// The dilated spatial axis of an input that is one short row or column.
std::optional<int64_t> axis_dilated_along(const Conv& op, const Ints& input, const Ints& filter);
// A dilated spatial axis on which the input has one position, and so has the result.
std::optional<int64_t> axis_dilated_across(const Conv& op, const Ints& input, const Ints& filter);

inline Parameter list(std::string name, const Ints& values) {
  return {std::move(name), Parameter::List{{std::ssize(values)}, values}};
}
inline Parameter count(std::string name, int64_t value) { return {std::move(name), static_cast<uint32_t>(value)}; }
inline Parameter real(std::string name, double value) { return {std::move(name), static_cast<float>(value)}; }
inline bool is_quantized(const Tensor& tensor) { return !tensor.quantization.scales.empty(); }

// The sizes as they are, or as [outer, size, inner] if the rank is too high. `axis` follows.
Ints around(const Ints& sizes, int64_t& axis);
// Above the natural rank, merges the neighbouring axes of all these shapes for which `kind` gives the same number.
void merge_alike(std::vector<Ints>& shapes, const std::function<int(size_t axis)>& kind);

// A constant as an operand beside `peer`. Floats are rounded if that is quantized.
Tensor constant_operand(const Constant& constant, const Tensor& peer);
// The weights of a layer that reads `input`. A filter's first axis, that of its outputs, goes last.
Tensor weights(const Constant& weight, const Tensor& input, bool is_filter);
// A bias in steps of the product of the two scales, if `input` is quantized.
Tensor bias(const Constant& values, const Tensor& input, const Tensor& weights);

}  // namespace ptec::qnn

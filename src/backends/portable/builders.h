// What the build_*.cpp files share. The runtime looks kernels up by name alone, so they state every limit on dtypes
// and shapes.
#pragma once

#include "backends/kernel.h"

namespace ptec::portable {

using None = Kernel::None;
constexpr Kernel::Result out{};

inline void need_numbers(Value x) { require(x.dtype() != DType::boolean, "its kernel does not take bools"); }
inline void need_full_precision(Value x) {
  require(!is_half(x.dtype()), "its kernel does not take {}, or loses accuracy in it", x.dtype());
}

// Each gives nothing for an op of another family.
std::optional<KernelPlan> plan_math(const Node& node);
std::optional<KernelPlan> plan_movement(const Node& node);
std::optional<KernelPlan> plan_layers(const Node& node);

}  // namespace ptec::portable

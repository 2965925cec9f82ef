// Every header comes before the change of target, so that no shared inline function is built for it.
#include <algorithm>
#include <cstring>
#include <utility>

#include "base/os/arm_features.h"
#include "kernels/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("dotprod"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("arch=armv8.2-a+dotprod")
#endif

namespace ptec::kernels {
namespace {

// clang-format off
#include "kernels/neon.inc"
#include "kernels/memory.inc"
#include "kernels/tile.inc"
#include "kernels/neon_gemm.inc"
#include "kernels/int4_panel.inc"
#include "kernels/neon_int4.inc"
#include "kernels/neon_depthwise.inc"
// clang-format on

}  // namespace
}  // namespace ptec::kernels

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif

const ptec::kernels::Set* ptec::kernels::neon_dotprod() {
#ifdef __aarch64__
  if (os::arm_features().dotprod) {
    static const Set set = [] {
      Set wider = portable();
      wider.name = "neon-dotprod";
      wider.signed_bytes = true;
      wider.gemm_bytes = gemm<Operands::dot_bytes>;
      wider.int4_gemm = signed_int4_gemm<Operands::dot_bytes>;
      wider.depthwise_i8 = depthwise_by_columns;
      return wider;
    }();
    return &set;
  }
#endif
  return nullptr;
}

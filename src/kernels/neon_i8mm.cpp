// Every header comes before the change of target, so that no shared inline function is built for it.
#include <algorithm>
#include <cstring>
#include <utility>

#include "base/os/arm_features.h"
#include "kernels/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("dotprod,i8mm"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("arch=armv8.2-a+dotprod+i8mm")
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
// clang-format on

}  // namespace
}  // namespace ptec::kernels

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif

const ptec::kernels::Set* ptec::kernels::neon_i8mm() {
#ifdef __aarch64__
  if (neon_dotprod() && os::arm_features().i8mm) {
    static const Set set = [] {
      Set wider = *neon_dotprod();
      wider.name = "neon-i8mm";
      wider.byte_run = 8;
      wider.gemm_bytes = gemm<Operands::matrix_bytes>;
      wider.int4_gemm = signed_int4_gemm<Operands::matrix_bytes>;
      return wider;
    }();
    return &set;
  }
#endif
  return nullptr;
}

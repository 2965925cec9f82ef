#include "base/os/arm_features.h"

#include <sys/auxv.h>

namespace ptec::os {

ArmFeatures arm_features() {
#ifdef __aarch64__
  // Older C libraries have no names for these.
  constexpr unsigned long dotprod = 1 << 20, i8mm = 1 << 13;
  return {.dotprod = (getauxval(AT_HWCAP) & dotprod) != 0, .i8mm = (getauxval(AT_HWCAP2) & i8mm) != 0};
#else
  return {};
#endif
}

}  // namespace ptec::os

#include "base/os/arm_features.h"

namespace ptec::os {

// ptec is built for Windows on x86-64 only.
ArmFeatures arm_features() { return {}; }

}  // namespace ptec::os

#pragma once

namespace ptec::os {

// The optional instructions that every core has. All are false on other architectures.
struct ArmFeatures {
  bool dotprod = false, i8mm = false;
};
ArmFeatures arm_features();

}  // namespace ptec::os

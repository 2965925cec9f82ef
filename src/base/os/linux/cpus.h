#pragma once

#include <string>

namespace ptec::os {

// How many CPUs' time a control group and those above it allow, rounded up. `root` is where they are mounted.
int cpu_quota(const std::string& root, const std::string& group);

}  // namespace ptec::os

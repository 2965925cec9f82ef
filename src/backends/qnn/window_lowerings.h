#pragma once

#include "ir/pass.h"

namespace ptec::qnn {

// The forms into which convolutions and pools are brought that QNN would refuse, or get wrong.
std::vector<Rule> window_lowerings();
// This one depends on what comes before the pool.
Rule max_pool_padding_rule();

}  // namespace ptec::qnn

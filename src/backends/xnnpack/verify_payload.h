#pragma once

#include "formats/pte/pte.h"

namespace ptec::inline backends {

// Reads the call's payload back, and throws a Bug unless it is sound and agrees with the call's tensors and the
// delegate's blobs. Meant for ProgramRules::check_delegate.
void check_xnnpack_call(const pte::Program& program, const pte::Method& method, const pte::DelegateCall& call);

}  // namespace ptec::inline backends

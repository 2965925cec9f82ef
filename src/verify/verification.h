#pragma once

#include "verify/compare.h"

namespace ptec::inline verification {

// Runs the two side by side, compares their weights, and looks for faults that would show only on a phone.
Verification verify_program(const Method& reference, const StoredProgram& program, const VerifyOptions& options,
                            const std::function<pte::Program()>& compile_again);

}  // namespace ptec::inline verification

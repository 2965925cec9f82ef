#pragma once

#include "formats/pte/pte.h"

namespace ptec::xnnpack {

// The ways in which the program's XNNPACK payloads are known to go wrong on phones, though not on ptec's engine or in
// the pip wheel. Each is a sentence about the program. A payload that cannot be read has none.
std::vector<std::string> hazards(const pte::Program& program);

}  // namespace ptec::xnnpack

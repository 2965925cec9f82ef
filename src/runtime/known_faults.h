#pragma once

#include "formats/pte/pte.h"

namespace ptec::inline runtime {

// Why the program should be compiled again, with a sentence for each reason. Running it here would not show them.
std::vector<std::string> known_faults(const pte::Program& program);

}  // namespace ptec::inline runtime

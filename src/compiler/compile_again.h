#pragma once

#include "runtime/stored_program.h"

namespace ptec::inline compiler {

// The export's method, compiled in memory with the options that the stored one's notes give. That is one of ptec's own,
// and is not quantized.
pte::Program compile_again(const std::string& model, const StoredProgram& stored, const LoadOptions& given);

}  // namespace ptec::inline compiler

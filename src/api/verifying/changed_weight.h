#pragma once

#include "api/loading/stored_program.h"

namespace ptec {

// Compiles the export again, in memory, and gives the first layer whose weights in the program are other bytes. That
// finds changes which no sample input brings out. It finds none unless ptec wrote the program for the CPU, without
// quantizing it, and with the same instructions as now.
std::optional<Origin> changed_weight(const std::string& model, const StoredProgram& program,
                                     const LoadOptions& options);

}  // namespace ptec

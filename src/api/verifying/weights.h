#pragma once

#include "api/loading/stored_program.h"
#include "api/report.h"

namespace ptec {

struct WeightComparison {
  Verification::Weights verdict = Verification::Weights::not_compared;
  std::string reason;  // Why they were not compared.
  Origin layer;        // The first whose weights are different.
};

// Compiles the export again, in memory, and looks for each layer's weights in the same layer of the program. That finds
// changes which no sample input brings out. Other bytes are a fault only in a program that is otherwise the same as
// today's, as other options or another release of ptec may store the same weights in another form.
WeightComparison compare_weights(const std::string& model, const StoredProgram& program, const LoadOptions& options);

}  // namespace ptec

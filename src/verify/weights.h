#pragma once

#include "report/report.h"
#include "runtime/stored_program.h"

namespace ptec::inline verification {

struct WeightComparison {
  Verification::Weights verdict = Verification::Weights::not_compared;
  std::string reason;  // Why they were not compared.
  Origin layer;        // The first whose weights are different.
};

// Compiles the export again, in memory, and looks for each layer's weights in the same layer of the program. That finds
// changes which no sample input brings out. Other bytes are a fault only in a program that is otherwise the same as
// today's, as other options or another release of ptec may store the same weights in another form.
WeightComparison compare_weights(const StoredProgram& program, const std::function<pte::Program()>& compile_again);

}  // namespace ptec::inline verification

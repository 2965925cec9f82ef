#include "verify/verification.h"

#include "runtime/known_faults.h"
#include "runtime/stock_runtime.h"
#include "verify/weights.h"

namespace ptec::inline verification {
namespace {

// The stock runtime shows only outputs. The engine can name a layer, or else show that the two read the bytes apart.
void add_second_opinion(Verification& result, const Method& reference, const std::string& program,
                        VerifyOptions options) {
  options.load.on = "ptec";
  try {
    const Verification second = compare(reference, StoredProgram(program, options.load), options);
    result.departs = second.departs;
    result.notes.emplace_back(second.passed
                                  ? "the same program passes on ptec's engine, so the fault shows only on this runtime"
                                  : "the same program fails on ptec's engine too");
  } catch (const Error& error) {
    result.notes.push_back("ptec's engine does not take the program: " + error.message);
  }
}

void add_weights(Verification& result, const WeightComparison& weights, const Method& reference) {
  result.weights = weights.verdict;
  if (weights.verdict == Verification::Weights::not_compared)
    result.notes.push_back("the weights were not compared: " + weights.reason);
  if (weights.verdict != Verification::Weights::different) return;
  result.passed = false;
  result.departs = in_export(weights.layer, *reference.graph);
  result.notes.emplace_back("a weight in the program is not the export's");
}

}  // namespace

Verification verify_program(const Method& reference, const StoredProgram& program, const VerifyOptions& options,
                            const std::function<pte::Program()>& compile_again) {
  Verification result = compare(reference, program, options);
  if (!result.passed && wants_stock_runtime(options.load))
    add_second_opinion(result, reference, program.path(), options);
  add_weights(result, compare_weights(program, compile_again), reference);
  for (const std::string& fault : known_faults(program.program())) result.notes.push_back(fault);
  return result;
}

}  // namespace ptec::inline verification

#include "api/verify.h"

#include <algorithm>

#include "compiler/compile_again.h"
#include "runtime/load.h"
#include "verify/verification.h"

namespace ptec::inline api {
namespace {

Verification verify_method(const std::string& model, const std::string& program, VerifyOptions options) {
  for (const std::string& path : {model, program}) look_beside(options.load.samples, path);
  for (const std::string& path : options.samples) look_beside(options.load.samples, path);
  const Method reference = load_method(model, options.load);
  const StoredProgram stored(program, options.load);
  const auto twin = [&] { return compile_again(model, stored, options.load); };
  return within(program, [&] { return verify_program(reference, stored, options, twin); });
}

// Adds another method's result. Its calls are told apart by its name.
void merge(Verification& all, const Verification& one) {
  using Weights = Verification::Weights;
  if (all.method.empty()) all = {.passed = true, .min_snr = one.min_snr, .ran_on = one.ran_on, .weights = one.weights};
  all.method += (all.method.empty() ? "" : ", ") + one.method;
  all.passed &= one.passed;
  all.min_snr = std::min(all.min_snr, one.min_snr);
  if (all.weights != Weights::different && one.weights != Weights::equal) all.weights = one.weights;
  if (!all.departs) all.departs = one.departs;
  for (const Verification::Call& call : one.calls) all.calls.push_back({one.method + ": " + call.inputs, call.outputs});
  for (const std::string& note : one.notes)
    if (std::ranges::count(all.notes, note) == 0) all.notes.push_back(note);
}

}  // namespace

Verification verify(const std::string& model, const std::string& program, const VerifyOptions& given) {
  std::vector<Source> sources = with_all_methods({Source{model}});
  // Given inputs can be for only one of a checkpoint's methods.
  if (sources.size() == 1 || !given.load.method.empty() || !given.inputs.empty() || !given.samples.empty())
    return verify_method(model, program, given);
  const StoredProgram stored(program, given.load);
  std::erase_if(sources, [&](const Source& source) {
    return std::ranges::count(stored.program().methods, source.method, &pte::Method::name) == 0;
  });
  if (sources.empty()) return verify_method(model, program, given);
  Verification all;
  for (const Source& source : sources) {
    VerifyOptions options = given;
    options.load.method = source.method;
    merge(all, verify_method(model, program, options));
  }
  return all;
}

}  // namespace ptec::inline api

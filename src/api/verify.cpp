#include "api/verify.h"

#include "compiler/compile_again.h"
#include "runtime/load.h"
#include "verify/verification.h"

namespace ptec::inline api {

Verification verify(const std::string& model, const std::string& program, const VerifyOptions& given) {
  VerifyOptions options = given;
  for (const std::string& path : {model, program}) look_beside(options.load.samples, path);
  for (const std::string& path : options.samples) look_beside(options.load.samples, path);
  const Method reference = load_method(model, options.load);
  const StoredProgram stored(program, options.load);
  const auto twin = [&] { return compile_again(model, stored, options.load); };
  return within(program, [&] { return verify_program(reference, stored, options, twin); });
}

}  // namespace ptec::inline api

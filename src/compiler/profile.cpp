#include "compiler/profile.h"

#include "compiler/open.h"
#include "runtime/timing.h"

namespace ptec::inline compiler {

void add_profiles(Report& report, const CompileOptions& options) {
  constexpr double seconds = 0.25;
  for (MethodReport& method : report.methods) {
    Profile& profile = method.profile.emplace();
    const LoadOptions load{.method = method.name,
                           .weights = report.weights,
                           .qnn_libraries = options.npu.libraries,
                           .qnn_any_version = options.npu.any_version};
    try {
      const Benchmark result =
          time_model(open_model(report.output, {.load = load}, 0), {}, {.seconds = seconds, .profile = true}, 0);
      profile = {result.instruction_set, result.threads, result.percentile(50) / 1000};
      for (const Benchmark::Step& step : result.steps)
        profile.steps.push_back({step.layer, step.op, step.fast, step.operations, step.seconds});
    } catch (const Error& error) {
      profile.failure = error.message;
    }
  }
}

}  // namespace ptec::inline compiler

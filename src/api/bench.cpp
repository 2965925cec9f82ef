#include "api/bench.h"

#include "base/stopwatch.h"
#include "compiler/open.h"
#include "runtime/timing.h"

namespace ptec::inline api {

Benchmark bench(const std::string& model, const Arrays& inputs, const BenchOptions& options) {
  if (options.profile && wants_stock_runtime(options.load))
    throw Error("only ptec's engine gives a profile").help("leave --profile and --trace out, or --on");
  const Stopwatch loading;
  const std::string& scheme = options.quantize.scheme;
  CompileOptions how{.load = options.load, .quantize = options.quantize};
  if (!scheme.empty()) how.backend = backend_for(scheme);
  OpenedModel opened = inputs.empty() || !scheme.empty() ? open_model(model, how, options.threads)
                                                         : OpenedModel{Runner(model, options.load, options.threads)};
  const TimingOptions timing{.seconds = options.seconds,
                             .profile = options.profile,
                             .prompt = options.prompt,
                             .generate = options.generate,
                             .depth = options.depth};
  return within(model, [&] { return time_model(std::move(opened), inputs, timing, loading.seconds()); });
}

}  // namespace ptec::inline api

#include "api/bench.h"

#include "api/input_files.h"
#include "base/stopwatch.h"
#include "compiler/open.h"
#include "runtime/sample_calls.h"
#include "runtime/timing.h"

namespace ptec::inline api {
namespace {

Arrays first_sample(const Method& method, const std::string& path, SampleOptions options) {
  look_beside(options, path);
  const std::vector<SampleCall> calls = sample_calls(method, {path}, options);
  if (calls.size() > 1) options.say(fmt::format("of {} calls, only {} is timed", calls.size(), calls[0].source), false);
  return calls[0].load();
}

}  // namespace

Benchmark bench(const std::string& model, const Arrays& inputs, const BenchOptions& options) {
  if (options.profile && wants_stock_runtime(options.load))
    throw Error("only ptec's engine gives a profile").help("leave --profile and --trace out, or --on");
  const Stopwatch loading;
  const std::string& scheme = options.quantize.scheme;
  CompileOptions how{.load = options.load, .quantize = options.quantize};
  if (!scheme.empty()) how.backend = backend_for(scheme);
  look_beside(how, model);
  const bool has_inputs = !inputs.empty() || !options.sample.empty();
  OpenedModel opened = !has_inputs || !scheme.empty() ? open_model(model, how, options.threads)
                                                      : OpenedModel{Runner(model, options.load, options.threads)};
  const double load_seconds = loading.seconds();
  const Arrays arrays =
      options.sample.empty() ? inputs : first_sample(opened.runner.method(), options.sample, how.load.samples);
  const TimingOptions timing{.seconds = options.seconds,
                             .profile = options.profile,
                             .prompt = options.prompt,
                             .generate = options.generate,
                             .depth = options.depth};
  return within(model, [&] { return time_model(std::move(opened), arrays, timing, load_seconds); });
}

}  // namespace ptec::inline api

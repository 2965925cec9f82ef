#include "runtime/timing.h"

#include <algorithm>

#include "base/process.h"
#include "base/stopwatch.h"
#include "models/seq2seq.h"
#include "report/layers.h"
#include "runtime/ports.h"
#include "runtime/stand_ins.h"

namespace ptec::inline runtime {
namespace {

using Steps = std::vector<Benchmark::Step>;

// Sums the calls' steps, and divides by `count`. Engines for different sizes may have different steps, which are kept
// apart.
Steps summed(const std::vector<std::vector<StepTime>>& calls, int64_t count) {
  const double share = 1 / static_cast<double>(count);
  Steps steps;
  size_t first = 0;
  for (const std::vector<StepTime>& times : calls) {
    if (!std::ranges::equal(std::span(steps).subspan(first), times, {}, &Benchmark::Step::op, &StepTime::op)) {
      first = steps.size();
      for (const StepTime& t : times) steps.push_back({layer_of(t.origin), t.op, t.fast, 0, 0, 0});
    }
    for (size_t k = 0; k < times.size(); ++k) {
      Benchmark::Step& step = steps[first + k];
      step.operations += times[k].operations;
      step.start += times[k].start * share;
      step.seconds += times[k].seconds * share;
    }
  }
  // Whole numbers stay whole this way.
  for (Benchmark::Step& step : steps) step.operations /= static_cast<double>(count);
  return steps;
}

// The stock runtime times itself, so that neither Python's start nor the way to its process and back is counted.
double seconds_in(const Runner& runner, const std::function<void()>& calls) {
  const StockRuntime* stock = runner.stock();
  const double before = stock ? stock->busy_seconds() : 0;
  const Stopwatch watch;
  calls();
  return stock ? stock->busy_seconds() - before : watch.seconds();
}

void note_runner(const Runner& runner, Benchmark& result) {
  result.ran_on = runner.ran_on();
  if (StockRuntime* stock = runner.stock()) {
    result.threads = stock->threads();
    result.load_seconds = stock->load_seconds();
    result.peak_bytes = stock->peak_bytes();
    return;
  }
  const Executor& executor = runner.executor();
  result.instruction_set = instruction_set();
  result.threads = executor.threads();
  result.weight_bytes = executor.weight_bytes();
  result.working_bytes = executor.working_bytes();
  result.peak_bytes = peak_resident_bytes();
}

void time_calls(Runner& runner, const Arrays& inputs, const TimingOptions& options, Benchmark& result) {
  const Stopwatch loading;
  Tensors tensors = inputs.empty() ? stand_in_inputs(runner.method()) : graph_inputs(runner.method(), inputs);
  if (!runner.stock()) runner.prepare(tensors);
  result.load_seconds += loading.seconds();
  const auto call = [&] { return seconds_in(runner, [&] { runner.run(tensors); }); };
  result.first_call_seconds = call();
  // After an encoder, a decoder does far more at position 0 than for any later token.
  if (inputs.empty() && runner.method().runner_constants.contains(seq2seq_constants::start))
    for (Tensor& x : tensors)
      if (is_integer(x.dtype())) x = advanced(x, 1);
  for (const Stopwatch all; result.calls.size() < 3 || all.seconds() < options.seconds;) result.calls.push_back(call());
  note_runner(runner, result);
  if (!options.profile) return;
  std::vector<std::vector<StepTime>> profile(std::min<size_t>(result.calls.size(), 20));
  for (std::vector<StepTime>& times : profile) runner.run(tensors, &times);
  result.steps = summed(profile, std::ssize(profile));
}

// Feeds all of `text` after the phase's depth, `stride` tokens at a time, again and again.
void time_phase(TokenRunner& runner, std::span<const int64_t> text, int64_t stride, const TimingOptions& options,
                Benchmark::Phase& phase, Benchmark& result) {
  const auto run = [&](int64_t tokens, std::vector<std::vector<StepTime>>* profile) {
    if (runner.keep_common(text.first(phase.depth + 1)) < phase.depth) runner.logits_after(text.first(phase.depth));
    double seconds = 0;
    for (int64_t fed = stride; fed <= tokens; fed += stride) {
      const auto feed = [&] { runner.logits_after(text.first(phase.depth + fed), profile); };
      seconds += result.calls.emplace_back(seconds_in(runner.runner(), feed));
    }
    return seconds;
  };
  const double warm_up = run(stride, nullptr);
  if (result.first_call_seconds == 0) result.first_call_seconds = warm_up;
  result.calls.clear();
  for (const Stopwatch all; phase.runs.size() < 3 || all.seconds() < options.seconds;)
    phase.runs.push_back(run(phase.tokens, nullptr));
  std::ranges::sort(phase.runs);
  note_runner(runner.runner(), result);
  if (!options.profile) return;
  const size_t timed = result.calls.size();
  std::vector<std::vector<StepTime>> profile;
  run(phase.tokens, &profile);
  result.calls.resize(timed);
  result.steps = phase.steps = summed(profile, phase.tokens / stride);
}

void time_phases(TokenRunner runner, const TimingOptions& options, Benchmark& result) {
  const Decoder& decoder = runner.decoder();
  require(options.depth >= 0 && options.prompt.value_or(0) >= 0 && options.generate.value_or(0) >= 0,
          "a number of tokens cannot be negative");
  const int64_t room = decoder.context - options.depth;
  const int64_t prompt = options.prompt.value_or(std::clamp<int64_t>(room, 1, 128));
  const int64_t generate = options.generate.value_or(std::clamp<int64_t>(room, 1, 64));
  const int64_t longest = std::max(prompt, generate);
  require(longest > 0, "there is nothing to time, with no prompt and nothing to generate");
  if (longest > room)
    throw Error("{} after a depth of {} would not fit its context of {}", counted(longest, "token"), options.depth,
                decoder.context)
        .help("ask for fewer, or give the model a longer context: for a checkpoint, with --context");
  Ints text(options.depth + longest);
  for (int64_t k = 0; k < std::ssize(text); ++k) text[k] = (k + 1) * 7919 % decoder.vocabulary;
  if (prompt > 0)
    time_phase(runner, text, prompt, options,
               result.phases.emplace_back(Benchmark::Phase{"prefill", prompt, options.depth}), result);
  if (generate > 0)
    time_phase(runner, text, 1, options,
               result.phases.emplace_back(Benchmark::Phase{"decode", generate, options.depth}), result);
}

}  // namespace

Benchmark time_model(OpenedModel model, const Arrays& inputs, const TimingOptions& options, double load_seconds) {
  Benchmark result{.load_seconds = load_seconds};
  const bool counts_tokens = options.prompt || options.generate || options.depth != 0;
  if (counts_tokens && !inputs.empty())
    throw Error("a model is timed either on inputs or on a number of tokens").help("leave one of them out");
  if (counts_tokens || (inputs.empty() && model.decoder))
    time_phases(TokenRunner(std::move(model)), options, result);
  else
    time_calls(model.runner, inputs, options, result);
  std::ranges::sort(result.calls);
  if (options.profile) result.peak_operations = peak_operations(result.threads);
  return result;
}

}  // namespace ptec::inline runtime

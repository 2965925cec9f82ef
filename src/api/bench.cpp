#include "api/bench.h"

#include <algorithm>
#include <cmath>

#include "api/results.h"
#include "api/running/ports.h"
#include "api/running/stand_ins.h"
#include "api/running/token_runner.h"
#include "base/process.h"
#include "base/stopwatch.h"

namespace ptec {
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

void time_calls(Runner& runner, const Arrays& inputs, const BenchOptions& options, Benchmark& result) {
  const Stopwatch loading;
  const Tensors tensors = inputs.empty() ? stand_in_inputs(runner.method()) : graph_inputs(runner.method(), inputs);
  if (!runner.stock()) runner.prepare(tensors);
  result.load_seconds += loading.seconds();
  const auto call = [&] { return seconds_in(runner, [&] { runner.run(tensors); }); };
  result.first_call_seconds = call();
  for (const Stopwatch all; result.calls.size() < 3 || all.seconds() < options.seconds;) result.calls.push_back(call());
  note_runner(runner, result);
  if (!options.profile) return;
  std::vector<std::vector<StepTime>> profile(std::min<size_t>(result.calls.size(), 20));
  for (std::vector<StepTime>& times : profile) runner.run(tensors, &times);
  result.steps = summed(profile, std::ssize(profile));
}

// Feeds all of `text` after the phase's depth, `stride` tokens at a time, again and again.
void time_phase(TokenRunner& runner, std::span<const int64_t> text, int64_t stride, const BenchOptions& options,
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

void time_phases(TokenRunner runner, const BenchOptions& options, Benchmark& result) {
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

// The steps, summed by what `name` calls them, slowest first.
std::string profile_table(const Steps& steps, double peak, const std::string& title,
                          std::string (*name)(const Benchmark::Step&)) {
  constexpr size_t most_rows = 15;
  struct Row {
    std::string name;
    double seconds = 0, operations = 0;
  };
  std::map<std::string, Row> by_name;
  double total = 0;
  for (const Benchmark::Step& step : steps) {
    Row& row = by_name[name(step)];
    row = {name(step), row.seconds + step.seconds, row.operations + step.operations};
    total += step.seconds;
  }
  std::vector<Row> rows;
  for (const auto& [key, row] : by_name) rows.push_back(row);
  std::ranges::stable_sort(rows, std::greater<>(), &Row::seconds);
  std::string text = fmt::format("\n       ms  share  GFLOP/s  of peak  {}\n", title);
  for (const Row& row : std::span(rows).first(std::min(rows.size(), most_rows))) {
    const double rate = row.operations / row.seconds;
    text += fmt::format("{:9.3f} {:5.1f}% {:17}  {}\n", row.seconds * 1000, 100 * row.seconds / total,
                        row.operations > 0 ? fmt::format("{:8.1f} {:7.0f}%", rate / 1e9, 100 * rate / peak) : "",
                        printable(row.name));
  }
  return rows.size() > most_rows ? text + fmt::format("and {} more, which --json has\n", rows.size() - most_rows)
                                 : text;
}

std::string profile_tables(const Steps& steps, double peak, const std::string& suffix) {
  using Step = Benchmark::Step;
  return profile_table(steps, peak, "op" + suffix,
                       [](const Step& s) { return s.fast ? s.op : s.op + " (reference kernel)"; }) +
         profile_table(steps, peak, "module" + suffix,
                       [](const Step& s) { return s.layer.module.empty() ? s.layer.op : s.layer.module; });
}

std::string phase_line(const Benchmark::Phase& phase) {
  const auto tokens = static_cast<double>(phase.tokens);
  return fmt::format("{:9} {:.1f} tokens/s for {}{}; {:.1f} to {:.1f} over {}\n", phase.name, phase.tokens_per_second(),
                     counted(phase.tokens, "token"), phase.depth > 0 ? fmt::format(" after {}", phase.depth) : "",
                     tokens / phase.runs.back(), tokens / phase.runs.front(), counted(std::ssize(phase.runs), "run"));
}

}  // namespace

Benchmark bench(const std::string& model, const Arrays& inputs, const BenchOptions& options) {
  if (options.profile && wants_stock_runtime(options.load))
    throw Error("only ptec's engine gives a profile").help("leave --profile and --trace out, or --on");
  const Stopwatch loading;
  const std::string& scheme = options.quantize.scheme;
  CompileOptions how{.load = options.load, .quantize = options.quantize};
  if (!scheme.empty()) how.backend = backend_for(scheme);
  OpenedModel opened = inputs.empty() || !scheme.empty() ? open_model(model, how, options.threads)
                                                         : OpenedModel{Runner(model, options.load, options.threads)};
  Benchmark result{.load_seconds = loading.seconds()};
  const bool counts_tokens = options.prompt || options.generate || options.depth != 0;
  if (counts_tokens && !inputs.empty())
    throw Error("a model is timed either on inputs or on a number of tokens").help("leave one of them out");
  within(model, [&] {
    if (counts_tokens || (inputs.empty() && opened.decoder))
      time_phases(TokenRunner(std::move(opened)), options, result);
    else
      time_calls(opened.runner, inputs, options, result);
  });
  std::ranges::sort(result.calls);
  if (options.profile) result.peak_operations = peak_operations(result.threads);
  return result;
}

double Benchmark::Phase::tokens_per_second() const {
  return 2 * static_cast<double>(tokens) / (runs[(runs.size() - 1) / 2] + runs[runs.size() / 2]);
}

double Benchmark::percentile(double percent) const {
  const double place = percent / 100 * static_cast<double>(calls.size() - 1);
  const auto below = static_cast<size_t>(place);
  return 1000 *
         std::lerp(calls[below], calls[std::min(below + 1, calls.size() - 1)], place - static_cast<double>(below));
}

std::string Benchmark::summary() const {
  std::string text;
  for (const Phase& phase : phases) text += phase_line(phase);
  const bool stock = ran_on.name != "ptec";
  text += fmt::format("median    {:.3f} ms over {}, {}on {}\n", percentile(50), counted(std::ssize(calls), "call"),
                      stock ? "" : fmt::format("with {} ", instruction_set), counted(threads, "thread"));
  text += fmt::format("spread    least {:.3f}, 90% {:.3f}, 99% {:.3f}, most {:.3f}\n", percentile(0), percentile(90),
                      percentile(99), percentile(100));
  text += fmt::format("start     {:.1f} ms to load, {:.1f} ms for the first call\n", load_seconds * 1000,
                      first_call_seconds * 1000);
  text += fmt::format("memory    {} at the peak", human_bytes(peak_bytes));
  text += stock
              ? ", besides Python and the runtime's libraries\n"
              : fmt::format(": {} of weights, {} to work in\n", human_bytes(weight_bytes), human_bytes(working_bytes));
  text += fmt::format("ran on    {}\n", ran_on.text());
  if (steps.empty()) return text;
  text += fmt::format("peak      {:.1f} GFLOP/s in f32; Winograd and integer layers can pass that\n",
                      peak_operations / 1e9);
  for (const Phase& phase : phases) text += profile_tables(phase.steps, peak_operations, ", in " + phase.name);
  return phases.empty() ? text + profile_tables(steps, peak_operations, "") : text;
}

std::string Benchmark::json() const {
  const auto step = [](const Step& s) {
    return fmt::format(R"({{{}, "step": "{}", "fast": {}, "operations": {}, "ms": {}}})", json_fields(s.layer), s.op,
                       s.fast, s.operations, s.seconds * 1000);
  };
  std::string by_phase;
  for (const Phase& p : phases)
    by_phase += fmt::format(
        R"(, "{}": {{"tokens_per_second": {}, "best_tokens_per_second": {}, "tokens": {}, "depth": {}, "runs": {}, "profile": {}}})",
        p.name, p.tokens_per_second(), static_cast<double>(p.tokens) / p.runs.front(), p.tokens, p.depth, p.runs.size(),
        json_list(p.steps, step));
  return fmt::format(
      R"({{"median_ms": {}, "least_ms": {}, "p90_ms": {}, "p99_ms": {}, "most_ms": {}, "calls": {}, "threads": {}, "instruction_set": "{}", )"
      R"("load_ms": {}, "first_call_ms": {}, "weight_bytes": {}, "working_bytes": {}, "peak_bytes": {}, "peak_gflops": {}, )"
      R"("ran_on": {}, "profile": {}{}}})"
      "\n",
      percentile(50), percentile(0), percentile(90), percentile(99), percentile(100), calls.size(), threads,
      instruction_set, load_seconds * 1000, first_call_seconds * 1000, weight_bytes, working_bytes, peak_bytes,
      peak_operations / 1e9, ran_on.json(), json_list(steps, step), by_phase);
}

std::string Benchmark::trace() const {
  return json_list(
             steps,
             [](const Step& s) {
               return fmt::format(
                   R"({{"name": {}, "cat": "{}", "ph": "X", "ts": {:.3f}, "dur": {:.3f}, "pid": 1, "tid": 1, "args": {{"op": {}, "source": {}}}}})",
                   json_string(s.layer.module.empty() ? s.op : s.layer.module), s.op, s.start * 1e6, s.seconds * 1e6,
                   json_string(s.layer.op), json_string(s.layer.source));
             }) +
         '\n';
}

}  // namespace ptec

#include "api/bench.h"

#include <algorithm>
#include <cmath>

#include "api/arrays.h"
#include "api/runner.h"
#include "api/samples.h"
#include "base/process.h"
#include "base/stopwatch.h"

namespace ptec {
namespace {

void add_profile(Runner& runner, const Tensors& inputs, Benchmark& result) {
  const size_t calls = std::min<size_t>(result.calls.size(), 20);
  for (size_t call = 0; call < calls; ++call) {
    std::vector<StepTime> times;
    runner.run(inputs, &times);
    for (size_t k = 0; k < times.size(); ++k) {
      const StepTime& t = times[k];
      if (call == 0)
        result.steps.push_back({{t.origin.module, t.origin.op, t.origin.source}, t.op, t.fast, t.operations, 0, 0});
      result.steps[k].start += t.start / static_cast<double>(calls);
      result.steps[k].seconds += t.seconds / static_cast<double>(calls);
    }
  }
  result.peak_operations = peak_operations(result.threads);
}

// The steps, summed by what `name` calls them, slowest first.
std::string profile_table(const Benchmark& b, const char* title, std::string (*name)(const Benchmark::Step&)) {
  constexpr size_t most_rows = 15;
  struct Row {
    std::string name;
    double seconds = 0, operations = 0;
  };
  std::map<std::string, Row> by_name;
  double total = 0;
  for (const Benchmark::Step& step : b.steps) {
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
    text += fmt::format(
        "{:9.3f} {:5.1f}% {:17}  {}\n", row.seconds * 1000, 100 * row.seconds / total,
        row.operations > 0 ? fmt::format("{:8.1f} {:7.0f}%", rate / 1e9, 100 * rate / b.peak_operations) : "",
        printable(row.name));
  }
  return rows.size() > most_rows ? text + fmt::format("and {} more, which --json has\n", rows.size() - most_rows)
                                 : text;
}

}  // namespace

Benchmark bench(const std::string& model, const Arrays& inputs, const BenchOptions& options) {
  const Stopwatch loading;
  Runner runner(model, options.load, options.threads);
  return within(model, [&] {
    const Tensors tensors = inputs.empty() ? stand_in_inputs(runner.method()) : graph_inputs(runner.method(), inputs);
    const Executor& executor = runner.prepare(tensors).executor();
    Benchmark result{instruction_set(), executor.threads(), loading.seconds()};
    const auto call = [&] {
      const Stopwatch watch;
      runner.run(tensors);
      return watch.seconds();
    };
    result.first_call_seconds = call();
    for (const Stopwatch all; result.calls.size() < 3 || all.seconds() < options.seconds;)
      result.calls.push_back(call());
    std::ranges::sort(result.calls);
    result.weight_bytes = executor.weight_bytes();
    result.working_bytes = executor.working_bytes();
    result.peak_bytes = peak_resident_bytes();
    if (options.profile) add_profile(runner, tensors, result);
    return result;
  });
}

double Benchmark::percentile(double percent) const {
  const double place = percent / 100 * static_cast<double>(calls.size() - 1);
  const auto below = static_cast<size_t>(place);
  return 1000 *
         std::lerp(calls[below], calls[std::min(below + 1, calls.size() - 1)], place - static_cast<double>(below));
}

std::string Benchmark::summary() const {
  std::string text = fmt::format(
      "median    {:.3f} ms over {}, with {} on {}\nspread    least {:.3f}, 90% {:.3f}, 99% {:.3f}, most {:.3f}\n"
      "start     {:.1f} ms to load, {:.1f} ms for the first call\nmemory    {} at the peak: {} of weights, {} to work "
      "in\n",
      percentile(50), counted(std::ssize(calls), "call"), instruction_set, counted(threads, "thread"), percentile(0),
      percentile(90), percentile(99), percentile(100), load_seconds * 1000, first_call_seconds * 1000,
      human_bytes(peak_bytes), human_bytes(weight_bytes), human_bytes(working_bytes));
  if (steps.empty()) return text;
  return text +
         fmt::format("peak      {:.1f} GFLOP/s in f32; Winograd and integer layers can pass that\n",
                     peak_operations / 1e9) +
         profile_table(*this, "op", [](const Step& s) { return s.fast ? s.op : s.op + " (reference kernel)"; }) +
         profile_table(*this, "module",
                       [](const Step& s) { return s.layer.module.empty() ? s.layer.op : s.layer.module; });
}

std::string Benchmark::json() const {
  const auto step = [](const Step& s) {
    return fmt::format(
        R"({{"module": {}, "op": {}, "source": {}, "step": "{}", "fast": {}, "operations": {}, "ms": {}}})",
        json_string(s.layer.module), json_string(s.layer.op), json_string(s.layer.source), s.op, s.fast, s.operations,
        s.seconds * 1000);
  };
  return fmt::format(
      R"({{"median_ms": {}, "least_ms": {}, "p90_ms": {}, "p99_ms": {}, "most_ms": {}, "calls": {}, "threads": {}, "instruction_set": "{}", )"
      R"("load_ms": {}, "first_call_ms": {}, "weight_bytes": {}, "working_bytes": {}, "peak_bytes": {}, "peak_gflops": {}, "profile": {}}})"
      "\n",
      percentile(50), percentile(0), percentile(90), percentile(99), percentile(100), calls.size(), threads,
      instruction_set, load_seconds * 1000, first_call_seconds * 1000, weight_bytes, working_bytes, peak_bytes,
      peak_operations / 1e9, json_list(steps, step));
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

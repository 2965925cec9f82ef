#include "report/benchmark.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "base/text.h"

namespace ptec::inline report {
namespace {

using Steps = std::vector<Benchmark::Step>;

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

double Benchmark::Phase::tokens_per_second() const {
  return 2 * static_cast<double>(tokens) / (runs[(runs.size() - 1) / 2] + runs[runs.size() / 2]);
}

double Benchmark::percentile(double percent) const {
  const double place = percent / 100 * static_cast<double>(calls.size() - 1);
  const auto below = static_cast<size_t>(place);
  return 1000 *
         std::lerp(calls[below], calls[std::min(below + 1, calls.size() - 1)], place - static_cast<double>(below));
}

std::vector<std::string> Benchmark::notes() const {
  if (!ran_on.emulator) return {};
  return {"this timed Qualcomm's emulator of the NPU, on this machine's CPU. It says nothing of the chip's speed"};
}

std::string Benchmark::summary() const {
  std::string text;
  for (const std::string& note : notes()) text += fmt::format("note      {}\n", note);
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

}  // namespace ptec::inline report

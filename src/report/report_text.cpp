#include <algorithm>
#include <cmath>

#include "report/layers.h"
#include "report/quantization_text.h"

namespace ptec::inline report {
namespace {

std::string check_line(const MethodReport::Check& check) {
  if (check.samples == 0) return fmt::format("  check     not run on the emulator: {}\n", printable(check.skipped));
  return fmt::format("  check     the emulator agrees with ptec's engine, on {}\n", counted(check.samples, "sample"));
}

std::string npu_lines(const MethodReport& method) {
  const MethodReport::Estimate& e = method.estimate;
  std::string text;
  if (e.cycles > 0) text += fmt::format("{} thousand cycles, ", (e.cycles + 500) / 1000);
  if (e.cycles > 0 && e.unmodelled_ops > 0)
    text += fmt::format("besides {} of unknown cost, ", counted(e.unmodelled_ops, "op"));
  if (e.read_bytes + e.written_bytes == 0) return {};
  return fmt::format("  estimate  {}{} read from memory and {} written\n", text, human_bytes(e.read_bytes),
                     human_bytes(e.written_bytes));
}

std::string port_lines(const MethodReport& method) {
  std::string text;
  for (const MethodReport::Port& port : method.ports)
    if (method.ports_changed && !port.layout.empty())
      text += fmt::format(
          "  {:9} {}: {}[{}]{}\n", port.input ? "input" : "output", printable(port.name), port.dtype,
          join(port.sizes, ","),
          port.scale > 0 ? fmt::format(", real = (byte - {}) * {}", port.zero_point, static_cast<float>(port.scale))
                         : "");
  return text;
}

std::string verification_lines(const Verification& v) {
  double worst = INFINITY;
  bool ties = false;
  for (const Verification::Call& call : v.calls)
    for (const Verification::Output& output : call.outputs)
      if (output.differing > 0)
        ties = true;
      else
        worst = std::min(worst, output.snr);
  std::string text = fmt::format(
      "  verify    {} on {}: {}\n", v.passed ? "passed" : "failed", counted(std::ssize(v.calls), "call"),
      worst == INFINITY ? (ties ? "the outputs differ only at near ties" : "every output is equal")
                        : fmt::format("the worst output has {:.1f} dB, and needs {:.0f}", worst, v.min_snr));
  text += fmt::format("    it ran on {}\n", v.ran_on.text());
  for (const std::string& note : v.notes) text += "    " + printable(note) + '\n';
  return text;
}

std::string profile_line(const Profile& p) {
  if (!p.failure.empty()) return {};
  return fmt::format("  profile   {:.3f} ms a call on ptec's engine, with {} on {}\n", p.seconds * 1000,
                     p.instruction_set, counted(p.threads, "thread"));
}

std::string kv_cache_line(const MethodReport::KvCache& cache) {
  return fmt::format(
      "  KV cache  {} of that, in {}{}\n", human_bytes(cache.bytes), cache.dtype,
      cache.windowed > 0 ? fmt::format(", with only a sliding window in {}", counted(cache.windowed, "layer")) : "");
}

std::string text_runner_lines(const TextRunnerReport& runner) {
  std::string text = "in ExecuTorch's TextLLMRunner\n";
  if (!runner.num_bos)
    text += "  text      set num_bos = 1 for the first prompt, if the tokenizer starts a text with a special token\n";
  else if (*runner.num_bos > 0)
    text += fmt::format("  text      set num_bos = {} for the first prompt, and 0 for later ones\n", *runner.num_bos);
  else
    text += "  text      leave num_bos at 0\n";
  if (!runner.chat_template.empty())
    text +=
        fmt::format("  chat      apply the template in {} yourself, and leave num_bos at 0\n", runner.chat_template);
  return text + fmt::format("  context   call reset() before a conversation passes {} tokens, {}\n", runner.context,
                            runner.fails_at_end ? "or it fails" : "where it stops");
}

}  // namespace

std::string Report::warnings() const {
  std::string text;
  for (const MethodReport& method : methods) {
    const std::string lead = methods.size() > 1 ? fmt::format("warning: {}: ", printable(method.name)) : "warning: ";
    for (const std::string& warning : method.quantization.warnings) text += lead + warning + '\n';
    if (method.profile && !method.profile->failure.empty())
      text += lead + "there is no profile: " + printable(method.profile->failure) + '\n';
    if (method.expanded_bytes > 0)
      text += fmt::format(
          "{}{} of quantized weights are stored as floats, because {} has no integer form of their layers\n", lead,
          human_bytes(method.expanded_bytes), backend);
  }
  return text;
}

std::string Report::summary() const {
  const bool delegates = backends.size() > 1;
  std::string text;
  for (const MethodReport& method : methods) {
    text += printable(method.name) + '\n';
    if (delegates)
      text += fmt::format("  {:9} {} in {}\n", backend, counted(method.delegated_ops, "op"),
                          counted(method.delegate_calls, "call"));
    if (method.fallback_calls > 0)
      text += fmt::format("  {:9} {} in {}\n", backends[1], counted(method.fallback_ops, "op"),
                          counted(method.fallback_calls, "call"));
    if (!delegates || method.kernel_ops > 0)
      text += fmt::format("  {:9} {}\n", backends.back(), counted(method.kernel_ops, "op"));
    text += fallback_lines(method.fallbacks) + quantization_lines(method.quantization, method.name) +
            port_lines(method) + npu_lines(method);
    text += fmt::format("  memory    {} planned", human_bytes(method.arena_bytes));
    text += method.workspace_bytes ? fmt::format(", and about {} inside {}, besides weights\n",
                                                 human_bytes(method.workspace_bytes), workspace_backend)
                                   : ", besides weights\n";
    if (method.kv_cache) text += kv_cache_line(*method.kv_cache);
    if (method.check) text += check_line(*method.check);
    if (method.verification) text += verification_lines(*method.verification);
    if (method.profile) text += profile_line(*method.profile);
  }
  text += comparison_lines(comparison);
  if (text_runner) text += text_runner_lines(*text_runner);
  if (!shared_state.empty())
    text += fmt::format(
        "the methods share {}; the app must construct Module with share_memory_arenas = true, or give them all the "
        "same "
        "zero-filled arena 2\n",
        shared_state.size() == 1 ? "the buffer " + printable(shared_state[0])
                                 : counted(std::ssize(shared_state), "buffer"));
  if (!library.empty()) text += fmt::format("the app must link {}, which `make delegate` builds\n", library);
  if (!npu.faults.empty())
    text += "moved to fp16 if it was quantized, and otherwise to the CPU:\n" + fallback_lines(npu.faults);
  if (!npu.soc.empty())
    text += fmt::format("for {}{}; the device needs QAIRT {} or later\n", printable(npu.soc),
                        npu.assumed ? " (assumed: choose with --soc)" : "", npu.qairt);
  text += fmt::format("wrote {} ({})", printable(output), human_bytes(file_bytes));
  if (!weights.empty()) text += fmt::format(" and {} ({})", printable(weights), human_bytes(weights_bytes));
  return text +
         fmt::format(" in {:.0f} ms, for ExecuTorch {} or later\n", std::max(seconds * 1000, 1.0), oldest_runtime);
}

}  // namespace ptec::inline report

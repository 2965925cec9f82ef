#include "backends/qnn/self_check.h"

#include <algorithm>
#include <cmath>

#include "backends/qnn/graph.h"
#include "backends/qnn/lowerings.h"
#include "base/process.h"
#include "engine/executor.h"
#include "ir/interpret.h"
#include "ops/control.h"
#include "ops/quantize.h"
#include "passes/masks.h"
#include "passes/work.h"
#include "quant/npu/model.h"

namespace ptec::qnn {
namespace {

// Fitted to the emulator on one core of a server.
constexpr double seconds_per_multiply_add = 4.4e-9, seconds_per_element = 5e-8;
// A partition in a loop goes on the emulator this often, and then on the engine.
constexpr int most_emulated_calls = 16;
// The emulator may have this many times the noise by which two correct runs differ. Few elements are a poor sample.
constexpr double noise_allowance = 5, noise_allowance_of_few = 16;
constexpr int64_t few_elements = 64;
// And at these SNRs, in dB, it is right whatever they do. Some 8-bit kernels round more than once.
constexpr double good_snr = 35, good_8_bit_snr = 25;

double seconds_for_body(const ptec::Graph& body) {
  double seconds = 0;
  for (const ptec::Node* node : body.nodes())
    seconds += work(*node) * (is_product(*node) ? seconds_per_multiply_add : seconds_per_element);
  return seconds;
}

Tensors run_on_engine(const ptec::Graph& graph, const Tensors& inputs) {
  allow_interrupt();
  Session session;
  return Executor(graph).run(inputs, session);
}

Tensors run_model(const ptec::Graph& body, const Tensors& inputs, Perturbation perturbation = {}) {
  return run_on_engine(*as_on_npu(body, {[](const ptec::Node&) { return true; }, arithmetic_error}, perturbation),
                       inputs);
}

// The sum of squared differences, or for indices and flags the number that differ. Where the model has overflowed, as
// a mask does, anything goes.
double difference(const Type& type, const ptec::Tensor& expected, const ptec::Tensor& actual) {
  const std::vector<double> wanted = expected.values<double>(), got = actual.values<double>();
  const bool is_real = is_float(type.dtype) || type.encoding;
  double total = 0;
  for (size_t k = 0; k < wanted.size(); ++k) {
    if (!std::isfinite(wanted[k])) continue;
    if (!std::isfinite(got[k])) return INFINITY;
    total += is_real ? (got[k] - wanted[k]) * (got[k] - wanted[k]) : got[k] != wanted[k];
  }
  return total;
}

double signal_of(const Type& type, const ptec::Tensor& x) {
  const double zero = type.encoding ? type.encoding->zero_points[0] : 0;
  double total = 0;
  for (const double value : x.values<double>()) total += std::isfinite(value) ? (value - zero) * (value - zero) : 0;
  return total;
}

// How `actual` is wrong, or nothing. `spread` is the difference between two correct runs.
std::string mismatch(const Type& type, const ptec::Tensor& expected, const ptec::Tensor& actual, double spread,
                     double enough) {
  const double noise = difference(type, expected, actual), count = static_cast<double>(expected.count());
  const double allowed = spread * (count < few_elements ? noise_allowance_of_few : noise_allowance);
  if (!is_float(type.dtype) && !type.encoding)
    return noise <= allowed + count / 50 ? "" : fmt::format("{} of its {} results are wrong", noise, count);
  const double signal = signal_of(type, expected), one_step_each = type.encoding ? count : count * 0x1p-28;
  if (noise <= allowed + one_step_each + signal * std::pow(10, -enough / 10)) return {};
  if (std::isinf(noise)) return "it gives infinities or NaNs";
  return signal == 0 ? "its result is not zero"
                     : fmt::format("its result has {:.0f} dB", 10 * std::log10(signal / noise));
}

std::string mismatch(const ptec::Graph& body, const Tensors& inputs, const Tensors& actual) {
  const Tensors expected = run_model(body, inputs);
  const bool has_bytes = std::ranges::any_of(
      all_values(body), [](Value x) { return x.type().encoding && !x.constant() && byte_size(x.dtype()) == 1; });
  std::vector<double> spreads(expected.size());
  // Another run is made only while some output looks wrong.
  constexpr uint64_t most_perturbed_runs = 4;
  for (uint64_t seed = 1;; ++seed) {
    std::string failure;
    for (size_t k = 0; k < expected.size() && failure.empty(); ++k)
      failure =
          mismatch(body.outputs()[k].type(), expected[k], actual[k], spreads[k], has_bytes ? good_8_bit_snr : good_snr);
    if (failure.empty() || seed > most_perturbed_runs) return failure;
    const Tensors other = run_model(body, inputs, {seed, true});
    for (size_t k = 0; k < expected.size(); ++k)
      spreads[k] = std::max(spreads[k], difference(body.outputs()[k].type(), expected[k], other[k]));
  }
}

class Checker {
 public:
  Checker(const std::string& method, const Payloads& payloads, Compiler& compiler)
      : method_(method), payloads_(payloads), compiler_(compiler) {}

  CheckResult run(const ptec::Graph& top, const Samples& samples) {
    CheckResult result;
    Session session;
    session.run_body = [&](const ptec::Graph& body, const Tensors& inputs) { return run_body(body, inputs, session); };
    try {
      for (size_t k = 0; k < samples.count; ++k) {
        if (samples.starts_afresh(k)) session.state.clear();
        result.outputs.push_back(interpret(top, samples.load(k), session));
        samples.progress("checking on the emulator", k + 1, samples.count);
      }
    } catch (const Fault& fault) {
      return {.fault = fault};
    } catch (const Error& error) {
      if (in_library_) throw;
      return {.obstacle = error.message};
    }
    return result;
  }

 private:
  Tensors run_body(const ptec::Graph& body, const Tensors& inputs, Session& session) {
    const auto payload = payloads_.find(&body);
    if (payload == payloads_.end()) return interpret(body, inputs, session);
    if (++calls_[&body] > most_emulated_calls) return run_model(body, inputs);
    Tensors outputs;
    const std::string failure = try_out(body, payload->second, inputs, outputs);
    if (failure.empty()) return outputs;
    throw find_fault(body, failure, [&](const Prefix& prefix) {
      return try_out(*prefix.graph, {}, picked(inputs, prefix.inputs), outputs);
    });
  }

  // How the emulator goes wrong on the body, or nothing.
  std::string try_out(const ptec::Graph& body, const Bytes& payload, const Tensors& inputs, Tensors& outputs) {
    in_library_ = true;
    const Context built = payload.size() > 0 ? Context{payload} : compiler_.build({graph_of(body, method_)});
    std::vector<Bytes> data;
    for (const ptec::Tensor& x : inputs) data.push_back(x.bytes());
    const Emulation run = built.failure.empty()
                              ? compiler_.emulate(built.payload, method_, data, seconds_for_body(body))
                              : Emulation{.failure = built.failure};
    in_library_ = false;
    if (!run.failure.empty()) return run.failure;
    outputs.clear();
    for (size_t k = 0; k < run.outputs.size(); ++k)
      outputs.emplace_back(body.outputs()[k].dtype(), fixed(body.outputs()[k].shape()), run.outputs[k]);
    return mismatch(body, inputs, outputs);
  }

  const std::string& method_;
  const Payloads& payloads_;
  Compiler& compiler_;
  std::map<const ptec::Graph*, int> calls_;
  bool in_library_ = false;  // An Error from there, such as a lack of memory, is not the engine's.
};

}  // namespace

double emulator_seconds(const ptec::Graph& top) {
  double seconds = 0;
  for (const ptec::Node* node : top.nodes()) {
    const auto* part = node->as<Partition>();
    for (const Body& body : node->op().bodies()) seconds += part ? seconds_for_body(*body) : emulator_seconds(*body);
  }
  return seconds;
}

CheckResult check_on_emulator(const ptec::Graph& top, const std::string& method, const Payloads& payloads,
                              const Samples& samples, Compiler& compiler) {
  return Checker(method, payloads, compiler).run(top, samples);
}

}  // namespace ptec::qnn

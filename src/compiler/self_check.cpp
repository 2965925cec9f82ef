#include "compiler/self_check.h"

#include <algorithm>
#include <cmath>

#include "compiler/judging.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "quant/npu/placing.h"
#include "runtime/rgb_bytes.h"

namespace ptec::inline compiler {
namespace {

// On the emulator: what one call of every method may take unasked, and what is spent on further samples.
constexpr double most_default_seconds = 30, most_further_seconds = 1;
// To load a partition, and to run the engine beside it.
constexpr double seconds_per_call = 0.05;
// The emulator's figure from a few samples replaces the engine's from all, if it is this many dB lower.
constexpr double notable_loss = 3;

// Between the model's inputs and outputs, and the forms in which the lowered method passes them.
class Ports {
 public:
  Ports(const Method& method, bool channels_last)
      : graph_(*method.graph),
        inputs_(tensor_ports(method.inputs)),
        outputs_(tensor_ports(method.outputs)),
        channels_last_(channels_last) {}

  Tensors passed(Tensors inputs) const {
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (const std::optional<RgbInput>& rgb = inputs_[k]->rgb) {
        inputs[k] = to_rgb_bytes(inputs[k], *rgb);
        continue;
      }
      if (const Ints order = order_of(*inputs_[k], inputs[k]); !order.empty()) inputs[k] = inputs[k].permuted(order);
      if (const Type& type = graph_.inputs()[k].type(); type.encoding && is_float(inputs[k].dtype()))
        inputs[k] = Constant::derive(Quantize{type.with(Shape{})}, {Constant(inputs[k])}).load();
    }
    return inputs;
  }

  Tensors restored(Tensors outputs) const {
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (const Type& type = graph_.outputs()[k].type(); type.encoding)
        outputs[k] = dequantized(Constant(outputs[k]), *type.encoding).load();
      const Port& port = outputs_[k]->updates ? *inputs_[*outputs_[k]->updates] : *outputs_[k];
      if (const Ints order = order_of(port, outputs[k]); !order.empty())
        outputs[k] = outputs[k].permuted(inverse(order));
    }
    return outputs;
  }

 private:
  Ints order_of(const Port& port, const Tensor& x) const {
    return channels_last_ && x.rank() == 4 ? channels_last_order(4) : port.memory_order;
  }

  const Graph& graph_;
  std::vector<const Port*> inputs_, outputs_;
  bool channels_last_;
};

CheckResult take_figures(const PlannedMethod& planned, const std::vector<Tensors>& outputs,
                         const CompileOptions& options, QuantizationReport& report) {
  const auto emulated = named_figures(*planned.method, planned.plan.reference->figures(outputs));
  const auto expected = named_figures(*planned.method, planned.plan.expected);
  const bool quantized = report.scheme != "fp16";
  const bool has_one_sample = report.basis == QuantizationReport::Basis::one_sample;
  bool is_lower = false, is_poor = false;
  for (size_t k = 0; k < emulated.size(); ++k) {
    is_lower |= emulated[k].snr < report.outputs.at(k).snr - (has_one_sample ? 0 : notable_loss);
    is_poor |= emulated[k].snr < std::min(expected.at(k).snr - notable_loss, strict_snr(quantized));
  }
  // A quantized program has been fitted to the emulator's samples, so those can only bring its figures down.
  const bool has_same_samples =
      !quantized && options.quantize.evaluation.empty() && outputs.size() >= report.measured_samples;
  if (is_lower || has_same_samples) {
    for (size_t k = 0; k < emulated.size(); ++k) {
      if (report.outputs[k].is_selection || !(has_same_samples || emulated[k].snr < report.outputs[k].snr)) continue;
      if (emulated[k].snr < useless_snr && report.outputs[k].snr >= useless_snr)
        report.warnings.push_back(fmt::format(
            "on the emulator, output {} is under {} dB and likely useless; try --keep-cpu on the layers before it",
            printable(emulated[k].name), useless_snr));
      report.outputs[k] = emulated[k];
      report.outputs[k].emulated_samples = outputs.size();
    }
    report.on_emulator = true;
  }
  return is_poor ? CheckResult::too_hopeful : CheckResult::passed;
}

CheckResult check_method(const PlannedMethod& planned, const CompileOptions& options, SelfCheck& check,
                         MethodReport& report) {
  const Graph& graph = *planned.method->graph;
  const Ports ports(*planned.method, options.channels_last_io);
  Samples samples = planned.plan.samples;
  const double affordable =
      most_further_seconds / (check.seconds_for(graph) + seconds_per_call * report.delegate_calls);
  samples.count = std::min(samples.count, 1 + static_cast<size_t>(affordable));
  samples.load = [&](size_t k) { return ports.passed(planned.plan.samples.load(k)); };
  SelfCheck::Result result = check.run(graph, report.name, samples);
  if (result.found_fault) return CheckResult::faulty_layer;
  report.check = {result.outputs.size()};
  if (!result.obstacle.empty()) report.check->skipped = "the engine cannot run the model: " + result.obstacle;
  for (Tensors& outputs : result.outputs) outputs = ports.restored(outputs);
  if (!planned.plan.reference || result.outputs.empty()) return CheckResult::passed;
  return take_figures(planned, result.outputs, options, report.quantization);
}

}  // namespace

CheckResult check_methods(const std::vector<PlannedMethod>& methods, const CompileOptions& options, SelfCheck& check,
                          std::vector<MethodReport>& reports) {
  double seconds = 0;
  for (const PlannedMethod& planned : methods) seconds += check.seconds_for(*planned.method->graph);
  const bool runs = options.npu.check.value_or(seconds <= most_default_seconds);
  CheckResult overall = CheckResult::passed;
  for (size_t k = 0; k < methods.size(); ++k) {
    if (reports[k].delegate_calls == 0) continue;
    if (!runs) {
      reports[k].check = {.skipped = options.npu.check
                                         ? "leave --no-check out to run it"
                                         : fmt::format("that would take about {:.0f} s; add --check", seconds)};
      continue;
    }
    const CheckResult result = check_method(methods[k], options, check, reports[k]);
    if (result == CheckResult::faulty_layer) return result;
    if (result == CheckResult::too_hopeful) overall = result;
  }
  return overall;
}

}  // namespace ptec::inline compiler

#include "compiler/open.h"

#include "compiler/cpu_decoder.h"
#include "compiler/lower.h"
#include "compiler/npu_decoder.h"
#include "compiler/npu_plan.h"
#include "compiler/quantize_seq2seq.h"
#include "models/seq2seq.h"
#include "quant/npu/model.h"
#include "runtime/hosted_decoder.h"
#include "runtime/load.h"

namespace ptec::inline compiler {
namespace {

Method on_model_of_npu(const Method& method, const Calibration& calibration, const CompileOptions& options,
                       const Targets& targets) {
  require_npu_layers(method);
  NpuDecoder decoder = make_npu_decoder(method, {calibration.model_path}, calibration, options, targets);
  for (Method& each : decoder.methods) each.graph = as_on_npu(*each.graph, targets.chosen().encodings->npu.value());
  Method hosted = host_decoder(Runner(decoder.methods[0], 0), Runner(decoder.methods[1], 0));
  hosted.stop_tokens = method.stop_tokens;
  return hosted;
}

OpenedModel open_hosted(const StoredProgram& program, int threads) {
  const auto runner_of = [&](std::string_view method) {
    LoadOptions load = program.options();
    load.method = method;
    return Runner(program.path(), load, threads);
  };
  Runner prefill = runner_of(hosted_methods[0]), decode = runner_of(hosted_methods[1]);
  const RanOn ran_on = decode.ran_on();
  const Method hosted = within(program.path(), [&] { return host_decoder(std::move(prefill), std::move(decode)); });
  OpenedModel model{Runner(hosted, 1), decoder_of(hosted), stop_tokens_of(program.program())};
  model.runner.set_ran_on(ran_on);
  return model;
}

}  // namespace

Method load_quantized(const std::string& path, const CompileOptions& options) {
  require_engine(path, options.load);
  Method method = load_method(path, options.load);
  std::vector<std::string> samples;
  for (const Source& source : options.quantize.samples) samples.push_back(source.path);
  const Targets targets(options);
  within(path, [&] {
    const Calibration calibration{.model_path = path, .sample_paths = samples, .measuring = Measuring::to_decide};
    if (targets.capabilities().host_keeps_kv_cache && suits_npu_decoder(method)) {
      method = on_model_of_npu(method, calibration, options, targets);
      return;
    }
    if (targets.capabilities().narrow_numbers) {
      plan_for_npu(method, calibration, options, targets);
      method.graph = as_on_npu(*method.graph, targets.chosen().encodings->npu.value());
      return;
    }
    if (is_seq2seq(method) && quantizes(options.quantize)) {
      method = method_among(quantize_seq2seq(path, options, targets, Measuring::to_decide), options.load.method).method;
      return;
    }
    prepare(method, targets);
    if (quantizes(options.quantize)) quantize_method(method, calibration, options, targets);
    choose_kv_cache_type(method, options, targets.pipeline());
  });
  return method;
}

OpenedModel open_model(const std::string& path, const CompileOptions& options, int threads) {
  if (!options.quantize.kv_cache.empty() && is_program(path))
    throw Error("{}: a program's KV cache is settled", path).help("leave --kv-cache out, or give the checkpoint");
  if (options.quantize.scheme.empty() && is_program(path)) {
    const StoredProgram program = open_settled(path, options.load);
    if (options.load.method.empty() && is_hosted_decoder(program.program())) return open_hosted(program, threads);
    return within(path, [&] { return open_program(program, threads); });
  }
  const Method method = load_quantized(path, options);
  Runner runner = within(path, [&] { return Runner(method, threads); });
  const std::optional<Decoder> decoder = decoder_of(runner.method());
  return {std::move(runner), decoder, method.stop_tokens};
}

WhisperRunner open_whisper(const std::string& path, const CompileOptions& options, int threads) {
  if (!options.load.method.empty()) throw Error("transcribing takes two methods").help("leave --method out");
  const bool quantized = !options.quantize.scheme.empty();
  if (quantized && is_program(path))
    throw Error("{}: a program's precision is settled", path).help("leave --quantize out, or give the checkpoint");
  const Method first =
      is_program(path) ? StoredProgram(path, options.load).declaration() : load_method(path, options.load);
  within(path, [&] { require_whisper(first); });
  if (!quantized) {
    LoadOptions load = options.load;
    load.method = "encoder";
    Runner encoder(path, load, threads);
    load.method = "text_decoder";
    Runner decoder(path, load, threads);
    return within(path, [&] { return WhisperRunner(std::move(encoder), std::move(decoder)); });
  }
  const Targets targets(options);
  if (targets.capabilities().narrow_numbers)
    throw Error("{} is a scheme for the NPU", options.quantize.scheme).help("choose one for the CPU, such as int8");
  return within(path, [&] {
    const QuantizedMethods methods = quantize_seq2seq(path, options, targets, Measuring::to_decide);
    return WhisperRunner(Runner(methods.at("encoder").method, threads),
                         Runner(methods.at("text_decoder").method, threads));
  });
}

}  // namespace ptec::inline compiler

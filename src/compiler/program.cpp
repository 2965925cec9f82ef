#include "compiler/program.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "backends/kernel.h"
#include "backends/verify_program.h"
#include "base/process.h"
#include "compiler/cpu_decoder.h"
#include "compiler/describe.h"
#include "compiler/lower.h"
#include "compiler/npu_decoder.h"
#include "compiler/quantize.h"
#include "compiler/quantize_seq2seq.h"
#include "compiler/runner_metadata.h"
#include "compiler/self_check.h"
#include "compiler/size_limit.h"
#include "compiler/state.h"
#include "models/seq2seq.h"
#include "quant/schemes.h"
#include "report/layers.h"
#include "runtime/decoder.h"
#include "runtime/describe_ports.h"
#include "runtime/hosted_decoder.h"

namespace ptec::inline compiler {
namespace {

// Each try after the first goes without one more kind of layer that the target has failed on.
constexpr int most_tries = 200;

// Perhaps at several sizes.
bool is_one_export(const std::vector<Source>& sources) {
  return sources.size() == 1 || std::ranges::all_of(sources, [&](const Source& source) {
           return source.path == sources[0].path && !source.shapes.empty();
         });
}

std::vector<std::string> paths_for(const Source& source, const std::vector<Source>& sources,
                                   const std::vector<Source>& given, std::string_view flag) {
  std::vector<std::string> paths;
  for (const Source& samples : given) {
    if (!is_one_export(sources) && std::ranges::find(sources, samples.method, &Source::method) == sources.end())
      throw Error("the samples {} are for no method", samples.path)
          .help("write {} {}={}", flag, source.method, samples.path);
    if (is_one_export(sources) || samples.method == source.method) paths.push_back(samples.path);
  }
  return paths;
}

pte::Method constant_method(const ConstantMethod& constant) {
  pte::Method method{constant.name};
  for (const auto& value : constant.values) {
    method.outputs.push_back(static_cast<int>(method.values.size()));
    std::visit([&](const auto& held) { method.values.emplace_back(held); }, value);
  }
  return method;
}

// The figure for an integer output counts its changed elements, which says little of how the floats were rounded.
std::optional<double> worst_float_snr(const Method& method, const QuantizationReport& cost) {
  const Values& outputs = method.graph->outputs();
  std::optional<double> worst;
  for (size_t k = 0; k < std::min(outputs.size(), cost.outputs.size()); ++k)
    if (is_float(outputs[k].dtype()) && !cost.outputs[k].is_selection)
      worst = std::min(worst.value_or(INFINITY), cost.outputs[k].snr);
  return worst;
}

void note_options(const CompileOptions& options, const Targets& targets, double worst, pte::Notes& notes) {
  notes.scheme =
      options.quantize.scheme.empty() && options.load.dtype.starts_with("f16") ? "fp16" : options.quantize.scheme;
  notes.channels_last = options.channels_last_io;
  notes.unchecked = options.load.drop_checks;
  notes.runtime = options.runtime;
  notes.cpu = options.cpu;
  notes.weight_budget = targets.weight_budget();
  // Coarse, so that the rounding of one CPU or another seldom shows in the file.
  notes.snr = worst > 0 ? static_cast<int>(std::min(worst, 60.0)) / 3 * 3 : 0;
}

void check_delegate_call(const pte::Program& program, const pte::Method& method, const pte::DelegateCall& call) {
  codec_of(method.delegates[call.delegate])->verify(program, method, call);
}

// Calibration runs one method at a time, so ranges would fit only the initial value of what the others write.
void require_seen_state(const Method& method, const Source& source, const QuantizeOptions& options) {
  const std::vector<std::string> unseen = written_elsewhere(method);
  if (unseen.empty()) return;
  const auto fixes_ranges = [](const std::string& scheme) {
    return scheme_precision(scheme).activations == Precision::calibrated;
  };
  if (fixes_ranges(options.scheme) ||
      std::ranges::any_of(options.layer_schemes, [&](const auto& layer) { return fixes_ranges(layer.second); }))
    throw Error("method {} cannot be calibrated: it would never see what other methods write to {}", source.method,
                join(unseen))
        .help("choose a scheme with no fixed ranges for activations, such as int8-dynamic");
}

// A payload holds its own f16 filters, so those that many payloads use can take more room than they would once, as f32.
bool repeats_half_filters(const pte::Program& program) {
  uint64_t stored = 0, distinct = 0;
  std::set<int> seen;
  for (const pte::Method& method : program.methods)
    for (const pte::Delegate& delegate : method.delegates)
      for (const auto& [offset, blob] : delegate.embedded) {
        stored += program.blobs[blob].size;
        if (seen.insert(blob).second) distinct += program.blobs[blob].size;
      }
  return stored > 2 * distinct;
}

// One try at the program.
struct Attempt {
  const std::vector<Source>& sources;
  const CompileOptions& options;
  const Targets& targets;
  OutputFile* statistics;
  bool& wary;     // As in Calibration. It lasts from one try to the next.
  double thrift;  // Likewise.
  Report report;
  // The graphs of these two have to last until the target has finalized the program.
  std::vector<Method> methods = load_with_state(sources, options, targets.pipeline());
  NpuDecoder decoder;
  std::vector<PlannedMethod> planned;
  std::vector<ConstantMethod> constants = options.constants;
  ProgramBuilder builder;
  std::map<std::string, QuantizedMethods> seq2seq;  // By path.

  // False if the target has failed on a layer, which it will refuse in the next try, or if the plan has to be wary.
  bool run() {
    report.shared_state = shared_buffers(methods);
    for (size_t k = 0; k < sources.size(); ++k) add_source(methods[k], sources[k]);
    if (!options.quantize.kv_cache.empty() && decoder.methods.empty() &&
        std::ranges::none_of(report.methods, [](const MethodReport& method) { return method.kv_cache.has_value(); }))
      throw Error("{}: --kv-cache is for a language model", sources[0].path).help("leave it out");
    for (const ConstantMethod& constant : constants) builder.program.methods.push_back(constant_method(constant));
    return within(sources[0].path, [&] { return finalize(); });
  }

  void add_source(Method& method, const Source& source) {
    const size_t earlier = builder.program.blobs.size();
    const bool splits = targets.capabilities().host_keeps_kv_cache && sources.size() == 1 && suits_npu_decoder(method);
    allow_interrupt();
    if (targets.capabilities().fixed_sizes_only) within(source.path, [&] { require_npu_layers(method); });
    within(source.path, [&] { splits ? add_npu_decoder(method, source) : add_method(method, source); });
    // A weight's checksum is checked when it is first read, which is mostly as it is written.
    for (pte::Blob& blob : std::span(builder.program.blobs).subspan(earlier))
      blob.load = [path = &source.path, load = blob.load] {
        allow_interrupt();
        return within(*path, load);
      };
  }

  Calibration calibration_of(const Source& source) const {
    const QuantizeOptions& given = options.quantize;
    if (sources.size() > 1 && !(given.statistics + given.save_statistics).empty())
      throw Error("a file of statistics is for one method, and there are {}", sources.size())
          .help("use --calibrate METHOD=SAMPLES for each");
    return {.model_path = source.path,
            .sample_paths = paths_for(source, sources, given.samples, "--calibrate"),
            .evaluation_paths = paths_for(source, sources, given.evaluation, "--evaluate"),
            .statistics_file = statistics,
            .one_of_several_sizes = sources.size() > 1 && is_one_export(sources),
            .one_of_several = sources.size() > 1,
            .wary = wary,
            .thrift = thrift};
  }

  void add_method(Method& method, const Source& source) {
    if (source.method == "forward" && !targets.capabilities().host_keeps_kv_cache)
      add_defaults(runner_metadata(method));
    for (const auto& [name, values] : method.runner_constants) add_defaults({{name, {values.begin(), values.end()}}});
    if (targets.capabilities().fixed_sizes_only && takes_speech(method) &&
        !method.graph->inputs()[0].type().is_static())
      throw Error("the NPU needs fixed sizes, and those of method {} vary", source.method)
          .help("compile only the speech runner's methods: encoder={0} text_decoder={0}", source.path);
    if (is_seq2seq(method) && quantizes(options.quantize) && !targets.capabilities().narrow_numbers)
      return add_quantized_seq2seq(method, source);
    const Calibration calibration = calibration_of(source);
    QuantizationReport cost;
    if (targets.capabilities().narrow_numbers) {
      cost =
          planned.emplace_back(PlannedMethod{&method, plan_for_npu(method, calibration, options, targets)}).plan.report;
    } else {
      prepare(method, targets);
      targets.pipeline().run(Stage::prepare, *method.graph);
      allow_interrupt();
      if (quantizes(options.quantize)) cost = quantize_method(method, calibration, options, targets);
    }
    if (quantizes(options.quantize)) require_seen_state(method, source, options.quantize);
    const std::optional<MethodReport::KvCache> kv_cache = finish_decoder(method, source);
    add_lowered(method, source.method, cost).quantization = cost;
    report.methods.back().kv_cache = kv_cache;
  }

  std::optional<MethodReport::KvCache> finish_decoder(Method& method, const Source& source) {
    if (targets.capabilities().fixed_sizes_only) return std::nullopt;
    TextRunnerFit fit;
    if (source.method == "forward") fit = fit_to_text_runner(method, source.path, options, targets);
    if (fit.report) report.text_runner = fit.report;
    add_defaults(fit.constants);
    choose_kv_cache_type(method, options, targets.pipeline());
    return describe_kv_cache(method, fit.windowed_layers);
  }

  void add_quantized_seq2seq(Method& method, const Source& source) {
    if (!seq2seq.contains(source.path))
      seq2seq[source.path] = quantize_seq2seq(source.path, options, targets, Measuring::for_report, thrift);
    const QuantizedMethod& quantized = method_among(seq2seq[source.path], source.method);
    method.graph = quantized.method.graph;
    // The program is to hold no figure for verify to go by, as that makes its own inputs up and the figure is for
    // clips.
    add_lowered(method, source.method, {}).quantization = quantized.cost;
  }

  void add_npu_decoder(const Method& method, const Source& source) {
    decoder = make_npu_decoder(method, source, calibration_of(source), options, targets);
    add_defaults(decoder.constants);
    for (const Method& each : decoder.methods)
      planned.push_back({&each, {.samples = {1, [&each](size_t) { return first_call(each); }, options.progress}}});
    add_lowered(decoder.methods[0], std::string(hosted_methods[0]), decoder.cost);
    add_lowered(decoder.methods[1], std::string(hosted_methods[1]), decoder.cost).quantization = decoder.cost;
  }

  MethodReport& add_lowered(Method& method, const std::string& name, const QuantizationReport& cost) {
    const double worst = worst_float_snr(method, cost).value_or(0);
    report.methods.push_back(lower(method, name, options, targets, builder));
    note_options(options, targets, worst, *builder.program.methods.back().notes);
    MethodReport& lowered = report.methods.back();
    lowered.ports_changed = !lowered.ports.empty();
    lowered.ports = describe_ports(method, builder.program.methods.back());
    return lowered;
  }

  // The user's own methods come first.
  void add_defaults(const std::vector<ConstantMethod>& defaults) {
    for (const ConstantMethod& known : defaults)
      if (!std::ranges::count(constants, known.name, &ConstantMethod::name) &&
          !std::ranges::count(sources, known.name, &Source::method))
        constants.push_back(known);
  }

  bool finalize() {
    Target& target = targets.target();
    if (!target.finalize(builder.program, report)) return false;
    if (!target.self_check()) return true;
    const CheckResult result = check_methods(planned, options, *target.self_check(), report.methods);
    return result == CheckResult::too_hopeful ? std::exchange(wary, true) : result == CheckResult::passed;
  }
};

}  // namespace

pte::Program build_program(const std::vector<Source>& sources, const CompileOptions& options, const Targets& targets,
                           OutputFile* statistics, Report& report) {
  bool f32_filters = false, wary = false;
  SizeKeeper size(options.quantize.max_size);
  for (int tries = 0; tries < most_tries; ++tries) {
    Attempt attempt{sources, options, targets, statistics, wary, size.thrift(), report};
    ProgramBuilder& builder = attempt.builder;
    builder.f32_filters = f32_filters;
    if (!attempt.run()) continue;
    if (repeats_half_filters(builder.program)) {
      f32_filters = true;
      continue;
    }
    if (!within(sources[0].path,
                [&] { return size.accepts(builder.program, attempt.report, options.quantize.scheme); }))
      continue;
    targets.target().stop();
    verify(builder.program,
           {[](const pte::KernelCall& call) { return kernel_signature(call.full_name()); }, check_delegate_call});
    report = std::move(attempt.report);
    name_backends(targets.chain(), builder.program, report);
    report.oldest_runtime = to_string(builder.oldest_runtime);
    report.kernels = pte::kernels_of(builder.program);
    for (const Origin& layer : builder.layers) report.debug_handles.push_back(layer_of(layer));
    return std::move(builder.program);
  }
  throw Error("{}: the {} backend has failed on {} layers in turn", sources[0].path, options.backend, most_tries)
      .help("choose another backend, and please report this");
}

}  // namespace ptec::inline compiler

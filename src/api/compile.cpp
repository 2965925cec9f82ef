#include "api/compile.h"

#include <algorithm>
#include <set>

#include "api/compiling/lower.h"
#include "api/compiling/npu_decoder.h"
#include "api/compiling/profile.h"
#include "api/compiling/quantize.h"
#include "api/input_files.h"
#include "api/loading/decoder.h"
#include "api/loading/load.h"
#include "api/verifying/compare.h"
#include "backends/kernel.h"
#include "backends/verify_program.h"
#include "backends/xnnpack/verify_payload.h"
#include "base/process.h"
#include "base/stopwatch.h"

namespace ptec {
namespace {

void check_names(const std::vector<Source>& sources, const CompileOptions& options) {
  require(!sources.empty(), "there is no model to compile");
  std::set<std::string> methods;
  const auto claim = [&](const std::string& name) {
    if (name.empty() || !methods.insert(name).second)
      throw Error("there cannot be {}", name.empty() ? "a method with no name" : "two methods called " + name)
          .help("name each, as in encode=a.pt2 decode=b.pt2");
  };
  for (const Source& source : sources) claim(source.method);
  for (const ConstantMethod& constant : options.constants) claim(constant.name);
}

void check_outputs(const std::vector<std::string>& outputs, const InputFiles& inputs) {
  for (auto path = outputs.begin(); path != outputs.end(); ++path) {
    inputs.require_apart(*path);
    if (std::any_of(outputs.begin(), path, [&](const std::string& other) { return same_file(*path, other); }))
      throw Error("the output {} is also another output", *path).help("choose another name for it");
  }
}

// Perhaps at several sizes.
bool is_one_export(const std::vector<Source>& sources) {
  return sources.size() == 1 || std::ranges::all_of(sources, [&](const Source& source) {
           return source.path == sources[0].path && !source.shapes.empty();
         });
}

std::vector<std::string> samples_for(const Source& source, const std::vector<Source>& sources,
                                     const QuantizeOptions& options) {
  if (sources.size() > 1 && !(options.statistics + options.save_statistics).empty())
    throw Error("a file of statistics is for one method, and there are {}", sources.size())
        .help("use --calibrate METHOD=SAMPLES for each");
  std::vector<std::string> paths;
  for (const Source& samples : options.samples) {
    if (!is_one_export(sources) && std::ranges::find(sources, samples.method, &Source::method) == sources.end())
      throw Error("the samples {} are for no method", samples.path)
          .help("write --calibrate {}={}", source.method, samples.path);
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

void note_precision(const CompileOptions& options, const QuantizationReport& cost, pte::Notes& notes) {
  notes.scheme = options.quantize.scheme.empty() && options.load.dtype == "f16" ? "fp16" : options.quantize.scheme;
  notes.channels_last = options.channels_last_io;
  if (cost.outputs.empty()) return;
  // Coarse, so that the rounding of one CPU or another seldom shows in the file.
  const double worst = std::ranges::min(cost.outputs, {}, &QuantizationReport::Output::snr).snr;
  notes.snr = worst > 0 ? static_cast<int>(std::min(worst, 60.0)) / 3 * 3 : 0;
}

// Returns false if it has to be done again, as the NPU's compiler has failed on a layer that it will now refuse.
bool build_program(const std::vector<Source>& sources, const CompileOptions& options, const Targets& targets,
                   OutputFile* statistics, ProgramBuilder& builder, Report& report) {
  std::vector<Method> methods = load_methods(sources, options.load);
  std::vector<ConstantMethod> constants = options.constants;
  for (size_t k = 0; k < sources.size(); ++k)
    if (sources[k].method == "forward" && !targets.npu())
      for (const ConstantMethod& known : runner_metadata(methods[k]))
        if (!std::ranges::count(constants, known.name, &ConstantMethod::name) &&
            !std::ranges::count(sources, known.name, &Source::method))
          constants.push_back(known);
  std::vector<pte::Blob>& blobs = builder.program.blobs;
  NpuDecoder decoder;  // Its graphs have to last until the NPU's compiler has read them.
  for (size_t k = 0; k < sources.size(); ++k) {
    const size_t earlier = blobs.size();
    within(sources[k].path, [&] {
      allow_interrupt();
      if (targets.npu() && sources.size() == 1 && suits_npu_decoder(methods[k])) {
        decoder = make_npu_decoder(methods[k], sources[k], samples_for(sources[k], sources, options.quantize), options,
                                   targets, statistics);
        constants.insert(constants.end(), decoder.constants.begin(), decoder.constants.end());
        for (size_t m = 0; m < decoder.methods.size(); ++m)
          report.methods.push_back(lower(decoder.methods[m], NpuDecoder::names[m], options, targets, builder));
        report.methods.back().quantization = decoder.cost;
        note_precision(options, decoder.cost, *builder.program.methods[0].notes);
        return;
      }
      prepare(methods[k], options, targets);
      allow_interrupt();
      QuantizationReport cost;
      if (quantizes(options.quantize))
        cost = quantize_method(methods[k], samples_for(sources[k], sources, options.quantize), options, targets,
                               statistics, sources.size() > 1 && is_one_export(sources));
      report.methods.emplace_back(lower(methods[k], sources[k].method, options, targets, builder)).quantization = cost;
    });
    note_precision(options, report.methods.back().quantization, *builder.program.methods.back().notes);
    // A weight's checksum is checked when it is first read, which is mostly as it is written.
    for (pte::Blob& blob : std::span(blobs).subspan(earlier))
      blob.load = [path = &sources[k].path, load = blob.load] {
        allow_interrupt();
        return within(*path, load);
      };
  }
  for (const ConstantMethod& constant : constants) builder.program.methods.push_back(constant_method(constant));
  qnn::Target* npu = targets.npu();
  if (!npu) return true;
  auto estimates = within(sources[0].path, [&] { return npu->finish(builder.program); });
  if (!estimates) return false;
  for (MethodReport& method : report.methods) {
    const qnn::Estimate& e = (*estimates)[method.name];
    method.estimate = {e.cycles, e.unmodelled_ops, e.read_bytes, e.written_bytes, e.spilled_bytes};
  }
  report.npu = {npu->soc().name, npu->compiler().version(), options.npu.soc.empty(), npu->library_seconds()};
  return true;
}

void check_delegate_call(const pte::Program& program, const pte::Method& method, const pte::DelegateCall& call) {
  const pte::Delegate& delegate = method.delegates[call.delegate];
  delegate.backend == qnn::backend_id ? qnn::check_delegate(delegate) : check_xnnpack_call(program, method, call);
}

void verify_written(const std::vector<Source>& sources, const CompileOptions& options, const OutputFile& file,
                    const OutputFile* weights, Report& report) {
  const Bytes program = file.contents(), constants = weights ? weights->contents() : Bytes();
  // The reference keeps the export's own precision.
  LoadOptions load = options.load;
  load.dtype.clear();
  const std::vector<Method> references = load_methods(sources, load);
  for (size_t k = 0; k < sources.size(); ++k) {
    const VerifyOptions own{{.method = sources[k].method,
                             .qnn_libraries = options.npu.libraries,
                             .qnn_any_version = options.npu.any_version}};
    const Verification& result = report.methods[k].verification.emplace(within(
        sources[k].path, [&] { return compare(references[k], StoredProgram(program, constants, own.load), own); }));
    if (result.passed) continue;
    Error error("{}: the program does not give the model's results, so it was not written", sources[k].path);
    const std::string text = result.summary();
    for (const std::string_view line : split(text, '\n'))
      if (!line.empty()) error.notes.emplace_back(line);
    throw std::move(error).help("{}",
                                quantizes(options.quantize)
                                    ? "raise its precision with --min-snr or --keep-float, or calibrate on more samples"
                                    : "keep that layer off the backend, and please report this");
  }
}

Report write_files(const std::vector<Source>& sources, const InputFiles& inputs, const std::string& output,
                   const CompileOptions& options) {
  const Stopwatch watch;
  const Targets targets(options);
  // The library loads while the model does.
  if (targets.npu()) targets.npu()->compiler();
  OutputFile file(output);
  std::optional<OutputFile> weights_file, report_file, statistics_file;
  if (!options.quantize.save_statistics.empty()) statistics_file.emplace(options.quantize.save_statistics);
  if (!options.weights.empty()) weights_file.emplace(options.weights);
  if (!options.report.empty()) report_file.emplace(options.report);

  Report report;
  ProgramBuilder builder;
  do {
    report = {.output = output, .weights = options.weights, .backend = options.backend};
    builder = {};
  } while (!build_program(sources, options, targets, statistics_file ? &*statistics_file : nullptr, builder, report));
  verify(builder.program,
         {[](const pte::KernelCall& call) { return kernel_signature(call.full_name()); }, check_delegate_call});
  const pte::Written written = pte::write(builder.program, file, weights_file ? &*weights_file : nullptr);

  report.file_bytes = written.program_bytes;
  report.weights_bytes = written.weights_bytes;
  report.oldest_runtime = to_string(builder.oldest_runtime);
  report.kernels = pte::kernels_of(builder.program);
  for (const Origin& layer : builder.layers) report.debug_handles.push_back({layer.module, layer.op, layer.source});
  if (options.verify) verify_written(sources, options, file, weights_file ? &*weights_file : nullptr, report);
  report.seconds = watch.seconds();
  const auto write_report = [&] {
    if (report_file)
      report_file->write_at(0, bytes_of(options.report.ends_with(".html") ? report.html() : report.json()));
  };
  if (!options.profile) write_report();
  allow_interrupt(true);
  inputs.require_unchanged();
  file.finish();
  if (weights_file) weights_file->finish();
  if (statistics_file) statistics_file->finish();
  if (report_file && !options.profile) report_file->finish();
  // A program's keys name its weights' contents, so one left beside newer weights fails to load rather than misleads.
  if (weights_file) weights_file->commit();
  file.commit();
  if (statistics_file) statistics_file->commit();
  if (options.profile) {
    add_profiles(report, options);
    write_report();
  }
  if (report_file) report_file->commit();
  return report;
}

}  // namespace

Report compile(const std::vector<Source>& sources, const std::string& output, const CompileOptions& options) {
  check_names(sources, options);
  InputFiles inputs;
  for (const Source& source : sources) add_inputs(inputs, source.path);
  add_inputs(inputs, options.quantize);
  check_outputs({output, options.weights, options.report, options.quantize.save_statistics}, inputs);
  return inputs.guard([&] { return write_files(sources, inputs, output, options); });
}

}  // namespace ptec

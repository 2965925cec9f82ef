#include "compiler/write_files.h"

#include <set>
#include <utility>

#include "base/process.h"
#include "base/stopwatch.h"
#include "compiler/clips.h"
#include "compiler/compare_schemes.h"
#include "compiler/profile.h"
#include "compiler/program.h"
#include "compiler/samples.h"
#include "models/seq2seq.h"
#include "runtime/load.h"
#include "runtime/sample_files.h"
#include "verify/compare.h"

namespace ptec::inline compiler {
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

// Ranges that were learned from photographs do not suit an example of random numbers, so a few samples take its place.
// Sizes that vary, and state, need the calls that are made from the example.
std::vector<std::string> samples_to_verify_on(const Method& reference, const Source& source, size_t methods,
                                              const QuantizeOptions& given) {
  constexpr size_t most_files = 2;
  const bool is_static = std::ranges::all_of(reference.graph->inputs(), [](Value x) { return x.type().is_static(); });
  const bool suits_samples = takes_speech(reference) || (is_static && reference.state.empty() && source.shapes.empty());
  if (!quantizes(given) || !suits_samples) return {};
  std::vector<std::string> paths;
  for (const Source& samples : given.evaluation.empty() ? given.samples : given.evaluation)
    if (methods == 1 || samples.method == source.method || takes_speech(reference)) paths.push_back(samples.path);
  std::vector<std::string> files = sample_files(paths);
  files.resize(std::min(files.size(), most_files));
  // A file of arrays may hold thousands of calls.
  std::erase_if(files, [](const std::string& file) { return kind_by_name(file) == SampleKind::arrays; });
  return files;
}

void verify_written(const std::vector<Source>& sources, const CompileOptions& options, const OutputFile& file,
                    const OutputFile* weights, Report& report) {
  const Bytes program = file.contents(), constants = weights ? weights->contents() : Bytes();
  // The reference keeps the export's own precision.
  LoadOptions load = options.load;
  load.dtype.clear();
  const std::vector<Method> references = load_methods(sources, load);
  for (size_t k = 0; k < sources.size(); ++k) {
    VerifyOptions own{{.method = sources[k].method,
                       .qnn_libraries = options.npu.libraries,
                       .qnn_any_version = options.npu.any_version}};
    own.samples = samples_to_verify_on(references[k], sources[k], sources.size(), options.quantize);
    if (!own.samples.empty() && takes_speech(references[k]) && !references[k].state.empty())
      own.inputs = first_decoder_calls(sources[k], load, std::exchange(own.samples, {}));
    if (!own.samples.empty()) own.load.samples = options.load.samples;
    Verification& result = report.methods[k].verification.emplace(within(
        sources[k].path, [&] { return compare(references[k], StoredProgram(program, constants, own.load), own); }));
    result.notes.emplace_back("the weights were not compared: they have just been written from the export");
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

}  // namespace

Report write_files(const std::vector<Source>& sources, const InputFiles& inputs, const std::string& output,
                   const CompileOptions& options) {
  check_names(sources, options);
  const Stopwatch watch;
  const Targets targets(options, sources.size());
  // The library loads while the model does.
  targets.target().start();
  OutputFile file(output);
  std::optional<OutputFile> weights_file, report_file, statistics_file;
  if (!options.quantize.save_statistics.empty()) statistics_file.emplace(options.quantize.save_statistics);
  if (!options.weights.empty()) weights_file.emplace(options.weights);
  if (!options.report.empty()) report_file.emplace(options.report);

  Report report{.output = output, .weights = options.weights, .backend = options.backend};
  const pte::Program program =
      build_program(sources, options, targets, statistics_file ? &*statistics_file : nullptr, report);
  const pte::Written written = pte::write(program, file, weights_file ? &*weights_file : nullptr);

  report.file_bytes = written.program_bytes;
  report.weights_bytes = written.weights_bytes;
  if (options.verify) verify_written(sources, options, file, weights_file ? &*weights_file : nullptr, report);
  report.comparison = compare_schemes(sources, options, report);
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

}  // namespace ptec::inline compiler

// ptec._native. Its types are in python/ptec/_native.pyi, and what users call is beside that.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "api/bench.h"
#include "api/export_checkpoint.h"
#include "api/inspect.h"
#include "api/quality.h"
#include "api/transcribe.h"
#include "api/verify.h"
#include "python/convert.h"

namespace ptec::python {
namespace {

// Calls take turns, as they share an arena and state.
struct SharedModel {
  std::optional<Model> model;
  std::mutex mutex;
};

nb::object new_model(const std::function<Model()>& make) {
  auto shared = std::make_unique<SharedModel>();
  released([&] { shared->model = make(); });
  return nb::cast(shared.release(), nb::rv_policy::take_ownership);
}

nb::object load(const std::string& path, const nb::dict& given, int threads) {
  const LoadOptions options = read_load_options(given);
  return new_model([&] { return Model(path, options, threads); });
}

nb::object instance(const SharedModel& shared, int threads) {
  return new_model([&] { return shared.model->instance(threads); });
}

nb::list run(SharedModel& shared, nb::handle list) {
  Loans loans;
  const Arrays inputs = loans.arrays(list);
  Arrays outputs;
  // The lock is taken without the GIL, or its holder could not run a signal's handler.
  released([&] {
    const std::lock_guard lock(shared.mutex);
    outputs = shared.model->run(inputs);
  });
  return list_of(outputs);
}

std::vector<SampleCall> samples(const SharedModel& shared, const std::vector<std::string>& paths) {
  std::vector<SampleCall> calls;
  released([&] { calls = shared.model->samples(paths); });
  return calls;
}

nb::list load_sample(const SharedModel& shared, const SampleCall& call) {
  Arrays arrays;
  released([&] {
    const Arrays given = call.load();
    arrays = within(call.source, [&] { return shared.model->ordered(given); });
  });
  return list_of(arrays);
}

nb::list ports(const std::vector<Signature::Port>& all) {
  nb::list list;
  for (const Signature::Port& port : all) {
    const auto* words = std::get_if<std::string>(&port.literal);
    const nb::object literal = words ? nb::object(text(*words)) : nb::cast(port.literal);
    list.append(nb::make_tuple(text(port.name), port.is_array, literal, port.scalar, port.updates));
  }
  return list;
}

nb::tuple signature(const SharedModel& shared) {
  const Signature about = shared.model->signature();
  return nb::make_tuple(ports(about.inputs), ports(about.outputs), text(about.in_spec), text(about.out_spec));
}

nb::str ran_on(const SharedModel& shared) { return text(shared.model->ran_on().json()); }

Report compile_sources(nb::handle list, const std::string& output, const nb::dict& given) {
  const std::vector<Source> sources = sources_of(list);
  const CompileOptions options = read_compile_options(given);
  Report report;
  released([&] { report = compile(sources, output, options); });
  return report;
}

template <class Result>
nb::tuple json_and_summary(const Result& result) {
  return nb::make_tuple(text(result.json()), text(result.summary()));
}

nb::tuple inspect_file(const std::string& path, bool graph, const nb::dict& given) {
  const LoadOptions options = read_load_options(given);
  Description about;
  released([&] { about = inspect(path, graph, options); });
  return json_and_summary(about);
}

nb::tuple bench_file(const std::string& path, nb::handle list, const nb::dict& given, const nb::dict& timing) {
  Loans loans;
  const Arrays inputs = loans.arrays(list);
  const BenchOptions options = read_bench_options(given, timing);
  Benchmark result;
  released([&] { result = bench(path, inputs, options); });
  return json_and_summary(result);
}

nb::tuple verify_files(const std::string& model, const std::string& program, nb::handle calls,
                       const std::vector<std::string>& samples, const nb::dict& given, std::optional<double> min_snr,
                       int threads) {
  Loans loans;
  VerifyOptions options{.load = read_load_options(given), .samples = samples, .min_snr = min_snr, .threads = threads};
  for (const nb::handle call : calls) options.inputs.push_back(loans.arrays(call));
  Verification result;
  released([&] { result = verify(model, program, options); });
  return json_and_summary(result);
}

// The package takes turns with a generator, as a text spans many calls.
nb::object new_generator(const std::string& path, const nb::dict& given, int threads) {
  const CompileOptions options = read_engine_options(given);
  std::unique_ptr<Generator> generator;
  released([&] { generator = std::make_unique<Generator>(path, options, threads); });
  return nb::cast(generator.release(), nb::rv_policy::take_ownership);
}

nb::tuple limits(const Generator& generator) {
  return nb::make_tuple(generator.context(), generator.vocabulary(), generator.stop_tokens());
}

std::vector<int64_t> add_picture(Generator& generator, const std::string& path, const std::string& settings_folder) {
  std::vector<int64_t> tokens;
  released([&] { tokens = generator.add_picture(path, settings_folder); });
  return tokens;
}

void start(Generator& generator, const std::vector<int64_t>& prompt, const nb::dict& given) {
  const GenerateOptions options = read_generate_options(given);
  released([&] { generator.start(prompt, options); });
}

std::optional<int64_t> next_token(Generator& generator) {
  std::optional<int64_t> token;
  released([&] { token = generator.next(); });
  return token;
}

std::string so_far(const Generator& generator) { return generator.so_far().json(); }

nb::tuple perplexity(const std::string& path, const std::string& tokens, const nb::dict& given, int threads,
                     int64_t window, const std::string& tokenizer) {
  const CompileOptions options = read_engine_options(given);
  Quality result;
  released([&] { result = measure_quality(path, read_tokens(tokens), options, threads, window, tokenizer); });
  return json_and_summary(result);
}

std::string export_folder(const std::string& folder, const std::string& scratch, const nb::dict& given,
                          const std::vector<nb::dict>& each_size, bool among_several,
                          const std::vector<std::string>& outputs, const std::string& python) {
  CompileOptions options = read_compile_options(given);
  options.load.python = python;
  ExportPurpose purpose{.among_several = among_several, .outputs = outputs};
  for (const nb::dict& size : each_size) purpose.shapes.push_back(read_load_options(size).shapes);
  std::string path;
  released([&] { path = export_checkpoint(folder, scratch, options, purpose); });
  return path;
}

// The package takes turns with a transcriber too. `spell` is a function from tokens to text.
nb::object new_transcriber(const std::string& path, const nb::callable& spell, const nb::dict& given, int threads) {
  const CompileOptions options = read_engine_options(given);
  // Only a handle is copied without the GIL. The binding keeps the function alive.
  const auto speller = [function = nb::handle(spell)](const std::vector<int64_t>& tokens) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::string>(function(tokens));
  };
  std::unique_ptr<Transcriber> transcriber;
  released([&] { transcriber = std::make_unique<Transcriber>(path, speller, options, threads); });
  return nb::cast(transcriber.release(), nb::rv_policy::take_ownership);
}

// `sound` is a path, or the bytes of f32 samples.
nb::tuple transcribe(Transcriber& transcriber, nb::handle sound, const std::string& language, bool translate,
                     bool timestamps) {
  const TranscribeOptions options{.language = language, .translate = translate, .timestamps = timestamps};
  Transcript result;
  if (nb::bytes samples; nb::try_cast(sound, samples, /*convert=*/false)) {
    const std::span wave(static_cast<const float*>(samples.data()), samples.size() / sizeof(float));
    released([&] { result = transcriber.transcribe(wave, options); });
  } else {
    const auto path = nb::cast<std::string>(sound);
    released([&] { result = transcriber.transcribe(path, options); });
  }
  return json_and_summary(result);
}

nb::list verifications(const Report& report) {
  nb::list list;
  for (const MethodReport& method : report.methods)
    list.append(method.verification ? nb::object(json_and_summary(*method.verification)) : nb::none());
  return list;
}

template <auto Member>
nb::str report_text(const Report& report) {
  std::string result;
  released([&] { result = (report.*Member)(); });
  return text(result);
}

void define(nb::module_& module) {
  using namespace nb::literals;
  // Objects that a program still holds as it exits are no leak.
  nb::set_leak_warnings(false);
  module.attr("version") = PTEC_VERSION;
  nb::class_<SampleCall>(module, "SampleCall").def_ro("name", &SampleCall::name);
  nb::class_<SharedModel>(module, "Model")
      .def("run", run)
      .def("samples", samples)
      .def("load_sample", load_sample)
      .def("signature", signature)
      .def("instance", instance)
      .def("ran_on", ran_on);
  nb::class_<Report>(module, "Report")
      .def("json", report_text<&Report::json>)
      .def("summary", report_text<&Report::summary>)
      .def("warnings", report_text<&Report::warnings>)
      .def("html", report_text<&Report::html>)
      .def("verifications", verifications);
  module.def("load", load).def("compile", compile_sources).def("inspect", inspect_file).def("bench", bench_file);
  module.def("verify", verify_files, "model"_a, "program"_a, "calls"_a, "samples"_a, "options"_a, "min_snr"_a.none(),
             "threads"_a);
  nb::class_<Generator>(module, "Generator")
      .def("limits", limits)
      .def("add_picture", add_picture)
      .def("start", start)
      .def("next", next_token)
      .def("so_far", so_far);
  nb::class_<Transcriber>(module, "Transcriber").def("transcribe", transcribe);
  module.def("transcriber", new_transcriber, nb::keep_alive<0, 2>());
  module.def("compile_options", describe_compile_options);
  module.def("check_compile_options", [](const nb::dict& given) { read_compile_options(given); });
  module.def("asks_for_decoder", [](const nb::dict& given) { return asks_for_decoder(read_load_options(given)); });
  module.def("is_other_model", is_other_model);
  module.def("check_config", [](const std::string& folder, bool ignore_unknown_keys) {
    released([&] { check_config(folder, ignore_unknown_keys); });
  });
  module.def("needs_export", needs_export).def("export_checkpoint", export_folder);
  module.def("generator", new_generator).def("perplexity", perplexity);
}

}  // namespace
}  // namespace ptec::python

NB_MODULE(_native, module) { ptec::python::define(module); }  // NOLINT

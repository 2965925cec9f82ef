#include <algorithm>

#include "api/input_files.h"
#include "api/model.h"
#include "base/file.h"
#include "base/json.h"
#include "cli/flags.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

Status run_command(Call& call) {
  std::string path, folder;
  std::vector<std::string> files;
  CompileOptions options;
  int threads = 0;
  Text text(call);
  add_model(call, path);
  call.add("inputs", "INPUTS",
           "Arrays, pictures, sound or text for each call, or folders of them; the default is the export's example",
           files);
  call.add("-o,--output", "DIR", "Write the outputs of call K to DIR/K.npz", folder);
  text.add_tokenizer_flag();
  add_options(call, runtime_options(options.load));
  add_threads(call, threads);
  add_options(call, load_options(options.load));
  add_options(call, sample_options(options.load.samples));
  add_options(call, quantize_options(options.quantize));
  call.parse();

  finish_options(call, options);
  path = text.prepare(path, options);
  for (std::string& file : files) file = text.samples(file);
  const auto output_of = [&](size_t k) { return folder.empty() ? "" : fmt::format("{}/{}.npz", folder, k); };
  InputFiles read = model_files(path, options.load.weights);
  for (const std::string& file : files) add_samples(read, file);
  add_inputs(read, options.quantize);
  read.require_apart(output_of(0));
  Model model =
      options.quantize.scheme.empty() ? Model(path, options.load, threads) : Model::quantized(path, options, threads);
  if (options.load.on == "executorch" && !call.console.quiet)
    call.console.tell(fmt::format("running on {}\n", model.ran_on().text()));
  std::vector<SampleCall> samples = model.samples(files);
  if (files.empty()) samples.push_back({.source = path, .load = [&] { return model.example_inputs(); }});
  for (size_t k = 0; k < samples.size(); ++k) read.require_apart(output_of(k));
  // A folder or a stack does not show which call is which.
  const bool names_calls = !files.empty() && !std::ranges::equal(samples, files, {}, &SampleCall::source);
  JsonValue calls = JsonValue::array();
  for (size_t k = 0; k < samples.size(); ++k) {
    const Arrays inputs = samples[k].load();
    const Arrays outputs = within(samples[k].source, [&] { return model.run(inputs); });
    if (names_calls && !call.console.json)
      call.console.print(fmt::format("call {}  of {}\n", k, printable(samples[k].source)));
    const std::string saved = output_of(k);
    if (call.console.json)
      calls.push_back({{"file", saved.empty() ? JsonValue() : JsonValue(saved)},
                       {"outputs", json_array(outputs, [&](const Array& x) {
                          return JsonValue::parse(to_json(x, saved.empty()));
                        })}});
    else
      for (const Array& output : outputs) call.console.print(fmt::format("call {}  {}\n", k, output));
    if (saved.empty()) continue;
    make_folder(folder);
    write_npz(saved, outputs);
  }
  const JsonValue sources = json_array(samples, [](const SampleCall& sample) { return sample.source; });
  const JsonValue result{{"calls", calls}, {"inputs", sources}, {"ran_on", JsonValue::parse(model.ran_on().json())}};
  if (call.console.json) call.console.print(json_text(result) + '\n');
  return done;
}

const Command run_entry{3,
                        "run",
                        "Run an export or a program on ptec's engine or on ExecuTorch",
                        run_command,
                        {{"model.pt2", "Print the outputs for the export's own example"},
                         {"model.pte first.npz second.npy -o results", "Make two calls, and keep their outputs"},
                         {"model.pte first.npz --on executorch", "Use the installed stock runtime"}}};

}  // namespace
}  // namespace ptec::cli

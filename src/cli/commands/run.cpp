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
  add_model(call, path);
  call.add("inputs", "INPUTS", "A .npz, .npy or .safetensors file for each call; the default is the export's example",
           files);
  call.add("-o,--output", "DIR", "Write the outputs of call K to DIR/K.npz", folder);
  add_options(call, runtime_options(options.load));
  add_threads(call, threads);
  add_options(call, load_options(options.load));
  add_options(call, quantize_options(options.quantize));
  call.parse();

  finish_options(call, options);
  path = Text(call).fetch(path);
  const size_t count = std::max<size_t>(files.size(), 1);
  const auto output_of = [&](size_t k) { return folder.empty() ? "" : fmt::format("{}/{}.npz", folder, k); };
  InputFiles read = model_files(path, options.load.weights);
  for (const std::string& file : files) read.add(file);
  add_inputs(read, options.quantize);
  for (size_t k = 0; k < count; ++k) read.require_apart(output_of(k));
  Model model =
      options.quantize.scheme.empty() ? Model(path, options.load, threads) : Model::quantized(path, options, threads);
  if (options.load.on == "executorch" && !call.console.quiet)
    call.console.tell(fmt::format("running on {}\n", model.ran_on().text()));
  JsonValue calls = JsonValue::array();
  for (size_t k = 0; k < count; ++k) {
    const Arrays inputs = files.empty() ? model.example_inputs() : read_arrays(files[k]);
    const Arrays outputs = within(files.empty() ? path : files[k], [&] { return model.run(inputs); });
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
  if (call.console.json)
    call.console.print(json_text({{"calls", calls}, {"ran_on", JsonValue::parse(model.ran_on().json())}}) + '\n');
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

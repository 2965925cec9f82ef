#include "api/compile.h"

#include <algorithm>

#include "api/input_files.h"
#include "base/file.h"
#include "compiler/write_files.h"
#include "runtime/load.h"
#include "runtime/preprocessing.h"

namespace ptec::inline api {
namespace {

void check_outputs(const std::vector<std::string>& outputs, const InputFiles& inputs) {
  for (auto path = outputs.begin(); path != outputs.end(); ++path) {
    inputs.require_apart(*path);
    if (std::any_of(outputs.begin(), path, [&](const std::string& other) { return same_file(*path, other); }))
      throw Error("the output {} is also another output", *path).help("choose another name for it");
  }
}

}  // namespace

Report compile(const std::vector<Source>& sources, const std::string& output, const CompileOptions& given) {
  CompileOptions options = given;
  for (const Source& source : sources) look_beside(options, source.path);
  if (options.rgb_io) options.load.samples.folded = scaling_to_fold(options.load.samples);
  InputFiles inputs;
  inputs.add(options.load.samples.preprocessor);
  for (const Source& source : sources) add_inputs(inputs, source.path);
  add_inputs(inputs, options.quantize);
  check_outputs({output, options.weights, options.report, options.quantize.save_statistics}, inputs);
  return inputs.guard([&] { return write_files(with_all_methods(sources), inputs, output, options); });
}

}  // namespace ptec::inline api

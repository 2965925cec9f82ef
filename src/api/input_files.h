// The files that a command reads, so that it writes over none of them.
#pragma once

#include "api/compile.h"
#include "runtime/model_files.h"
#include "runtime/sample_files.h"

namespace ptec::inline api {

// Adds the samples and statistics that the options name.
inline void add_inputs(InputFiles& files, const QuantizeOptions& options) {
  files.add(options.statistics);
  for (const Source& samples : options.samples) add_samples(files, samples.path);
  for (const Source& samples : options.evaluation) add_samples(files, samples.path);
}

// Has the options look for a preprocessor_config.json beside the model, and beside the samples that they name.
inline void look_beside(CompileOptions& options, const std::string& model) {
  look_beside(options.load.samples, model);
  for (const Source& samples : options.quantize.samples) look_beside(options.load.samples, samples.path);
  for (const Source& samples : options.quantize.evaluation) look_beside(options.load.samples, samples.path);
}

}  // namespace ptec::inline api

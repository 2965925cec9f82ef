// The files that a command reads, so that it writes over none of them.
#pragma once

#include "api/compile.h"
#include "runtime/model_files.h"

namespace ptec::inline api {

// Adds the samples and statistics that the options name.
inline void add_inputs(InputFiles& files, const QuantizeOptions& options) {
  files.add(options.statistics);
  for (const Source& samples : options.samples) add_inputs(files, samples.path);
  for (const Source& samples : options.evaluation) add_inputs(files, samples.path);
}

}  // namespace ptec::inline api

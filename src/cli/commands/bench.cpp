#include "api/bench.h"

#include "base/file.h"
#include "cli/flags.h"

namespace ptec::cli {
namespace {

Status bench_command(Call& call) {
  std::string model, inputs, trace;
  BenchOptions options;
  add_model(call, model);
  call.add("inputs", "INPUTS", "A .npz, .npy or .safetensors file; the default is the export's example", inputs);
  add_threads(call, options.threads);
  call.add("--seconds", "S", "How long to keep calling it; the default is 1", real(options.seconds, 0));
  call.add("--profile", "List the time by op and by module", options.profile);
  call.add("--trace", "FILE.json", "Write the profile for Perfetto", trace);
  add_load_flags(call, options.load);
  call.parse();

  std::optional<OutputFile> trace_file;
  if (!trace.empty()) {
    if (!trace.ends_with(".json")) throw UsageError{"--trace takes a file name that ends in .json"};
    trace_file.emplace(trace);
    options.profile = true;
  }
  const Benchmark result = bench(model, inputs.empty() ? Arrays() : read_arrays(inputs), options);
  if (trace_file) {
    trace_file->write_at(0, bytes_of(result.trace()));
    trace_file->commit();
  }
  call.console.show(result);
  return done;
}

const Command bench_entry{4,
                          "bench",
                          "Time an export or a program on ptec's own engine",
                          bench_command,
                          {{"model.pt2 --threads 1", "Time it on one CPU"},
                           {"model.pte first.npz --profile", "Find the layers that take the time"}}};

}  // namespace
}  // namespace ptec::cli

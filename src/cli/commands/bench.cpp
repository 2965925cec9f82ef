#include "api/bench.h"

#include "api/input_files.h"
#include "base/file.h"
#include "cli/flags.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

Status bench_command(Call& call) {
  std::string model, trace;
  BenchOptions options;
  Text text(call);
  add_model(call, model);
  call.add("inputs", "INPUTS", "Arrays, a picture, sound or text; the default is the export's example", options.sample);
  text.add_tokenizer_flag();
  add_options(call, runtime_options(options.load));
  add_threads(call, options.threads);
  call.add("--seconds", "S", "How long to keep calling it; the default is 1", real(options.seconds, 0));
  call.add("--profile", "List the time by op and by module", options.profile);
  call.add("--trace", "FILE.json", "Write the profile for Perfetto", trace);
  call.group = "Timing a language model";
  call.add("--prompt", "N", "Tokens to read at once; the default is 128, and 0 leaves that out",
           some_count(options.prompt));
  call.add("--generate", "N", "Tokens to decode one by one; the default is 64, and 0 leaves that out",
           some_count(options.generate));
  call.add("--depth", "N", "Tokens that the cache holds before either; the default is 0", integer(options.depth, 0));
  add_options(call, load_options(options.load));
  add_options(call, sample_options(options.load.samples));
  add_options(call, quantize_options(options.quantize));
  call.parse();

  CompileOptions settled{.load = options.load, .quantize = options.quantize};
  finish_options(call, settled);
  std::optional<OutputFile> trace_file;
  if (!trace.empty()) {
    if (!trace.ends_with(".json")) throw UsageError{"--trace takes a file name that ends in .json"};
    InputFiles read = model_files(model, options.load.weights);
    add_inputs(read, model);
    add_samples(read, options.sample);
    add_inputs(read, options.quantize);
    read.require_apart(trace);
    trace_file.emplace(trace);
    options.profile = true;
  }
  model = text.prepare(model, settled);
  options.load = settled.load;
  options.quantize.samples = settled.quantize.samples;
  if (!options.sample.empty()) options.sample = text.samples(options.sample);
  const Benchmark result = bench(model, {}, options);
  if (trace_file) {
    trace_file->write_at(0, bytes_of(result.trace()));
    trace_file->commit();
  }
  call.console.show(result);
  return done;
}

const Command bench_entry{4,
                          "bench",
                          "Time an export or a program on ptec's engine or on ExecuTorch",
                          bench_command,
                          {{"model.pt2 --threads 1", "Time it on one CPU"},
                           {"model.pte first.npz --profile", "Find the layers that take the time"},
                           {"model.pte --on executorch", "Time it on the installed stock runtime"},
                           {"Llama-3.2-1B --quantize 8da4w", "Measure a language model's tokens per second"}}};

}  // namespace
}  // namespace ptec::cli

#include "api/running/runner.h"

#include <algorithm>

#include "api/compiling/lower.h"
#include "api/compiling/quantize.h"
#include "api/loading/decoder.h"
#include "api/loading/load.h"

namespace ptec {
namespace {

// Each has its own packed weights.
constexpr size_t most_engines = 3;

}  // namespace

Method load_quantized(const std::string& path, const CompileOptions& options) {
  Method method = load_method(path, options.load);
  std::vector<std::string> samples;
  for (const Source& source : options.quantize.samples) samples.push_back(source.path);
  if (quantizes(options.quantize) && backend_for(options.quantize.scheme) == "qnn" && as_decoder(method))
    throw Error("{}: a language model in {} has two methods for the NPU, which ptec's engine does not run", path,
                options.quantize.scheme)
        .help("choose a scheme for the CPU, such as 8da4w, or compile it with --backend qnn");
  const Targets targets(options);
  within(path, [&] {
    prepare(method, options, targets);
    if (quantizes(options.quantize))
      quantize_method(method, path, samples, options, targets, nullptr, false, Measuring::never);
  });
  return method;
}

StoredProgram open_settled(const std::string& path, const LoadOptions& options) {
  if (!options.bounds.empty() || !options.shapes.empty() || !options.dtype.empty())
    throw Error("{}: the sizes and dtypes of a program are settled", path)
        .help("leave --bound, --shape and --dtype out");
  if (options.context != 0 || options.chunk != 0 || options.all_logits)
    throw Error("{}: the context, chunk and logits of a program are settled", path)
        .help("compile the checkpoint again to change them");
  return {path, options};
}

Runner::Runner(const std::string& path, const LoadOptions& options, int threads) : threads_(threads) {
  if (!is_program(path)) {
    method_ = load_method(path, options);
    within(path, [&] { engines_.emplace_back(method_, threads); });
    return;
  }
  const StoredProgram program = open_settled(path, options);
  within(path, [&] { start(program); });
}

Runner::Runner(const Method& method, int threads) : method_(method), threads_(threads) {
  engines_.emplace_back(method_, threads);
}

Runner::Runner(const StoredProgram& program, int threads) : threads_(threads) { start(program); }

Runner::Runner(const Runner& other, int threads) : method_(other.method_), threads_(threads), varying_(other.varying_) {
  // The other's engines for a program that varies may be changing on another thread.
  if (!varying_) engines_.emplace_back(other.engines_.front(), threads);
}

void Runner::start(const StoredProgram& program) {
  method_ = program.import();
  if (std::ranges::any_of(program.inputs(), &pte::Tensor::dynamic))
    varying_ = program;
  else
    engines_.emplace_back(method_, threads_);
}

Engine& Runner::prepare(const Tensors& inputs) {
  if (!varying_) return engines_.front();
  std::vector<Shape> shapes;
  for (const Tensor& x : inputs) shapes.push_back(shape_of(x.sizes()));
  auto found = std::ranges::find_if(engines_, [&](const Engine& engine) {
    return std::ranges::equal(engine.method().graph->inputs(), shapes, {}, &Value::shape);
  });
  if (found == engines_.end()) found = engines_.emplace(found, varying_->import(shapes), threads_);
  found->state().swap(engines_.front().state());
  engines_.splice(engines_.begin(), engines_, found);
  if (engines_.size() > most_engines) engines_.pop_back();
  return *found;
}

}  // namespace ptec

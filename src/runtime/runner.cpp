#include "runtime/runner.h"

#include <algorithm>

#include "runtime/load.h"

namespace ptec::inline runtime {
namespace {

// Each has its own packed weights.
constexpr size_t most_engines = 3;

// The graph shows whether it has state or is a decoder, but the stock runtime may have kernels that ptec lacks.
Method imported_or_declared(const StoredProgram& program) {
  try {
    return program.import();
  } catch (const Error&) {
    return program.declaration();
  }
}

}  // namespace

void require_engine(const std::string& path, const LoadOptions& options) {
  if (wants_stock_runtime(options))
    throw Error("{}: ExecuTorch runs only a program (.pte), as it was compiled", path)
        .help("give it what ptec compile writes, with no --quantize here, or leave --on out");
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
    require_engine(path, options);
    method_ = load_method(path, options);
    within(path, [&] { engines_.emplace_back(method_, threads); });
    return;
  }
  const StoredProgram program = open_settled(path, options);
  within(path, [&] {
    start(program);
    if (stock_) stock_->load();
  });
}

Runner::Runner(const Method& method, int threads) : method_(method), threads_(threads) {
  engines_.emplace_back(method_, threads);
}

Runner::Runner(const StoredProgram& program, int threads) : threads_(threads) { start(program); }

Runner::Runner(const Runner& other, int threads)
    : method_(other.method_), threads_(threads), varying_(other.varying_), ran_on_(other.ran_on_) {
  if (other.stock_) stock_ = std::make_unique<StockRuntime>(other.stock_->program(), threads);
  // The other's engines for a program that varies may be changing on another thread.
  if (!stock_ && !varying_) engines_.emplace_back(other.engines_.front(), threads);
}

void Runner::start(const StoredProgram& program) {
  ran_on_.emulator = program.uses_emulator();
  if (wants_stock_runtime(program.options())) {
    stock_ = std::make_unique<StockRuntime>(program, threads_);
    method_ = imported_or_declared(program);
    return;
  }
  method_ = program.import();
  if (std::ranges::any_of(program.inputs(), &pte::Tensor::dynamic))
    varying_ = program;
  else
    engines_.emplace_back(method_, threads_);
}

void Runner::clear_state() {
  if (stock_) stock_->clear_state();
  if (!engines_.empty()) engines_.front().state().clear();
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

}  // namespace ptec::inline runtime

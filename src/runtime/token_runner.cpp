#include "runtime/token_runner.h"

#include <algorithm>

#include "base/process.h"
#include "ops/index.h"
#include "ops/state.h"
#include "passes/passes.h"
#include "runtime/token_calls.h"

namespace ptec::inline runtime {
namespace {

bool takes_varying_tokens(const std::vector<const pte::Tensor*>& inputs) {
  return inputs.size() == 2 && inputs[0]->dynamic && inputs[0]->dtype == DType::i64 && inputs[0]->sizes.size() == 2 &&
         inputs[0]->sizes[0] == 1 && inputs[0]->sizes[1] > 1 && inputs[1]->sizes.size() == 1;
}

std::optional<Runner> for_all_lengths(const StoredProgram& program, int threads) {
  const std::vector<const pte::Tensor*> inputs = program.inputs();
  const Size n = Size::symbol("tokens", 1, inputs[0]->sizes[1]);
  try {
    Runner runner(program.import({{1, n}, {inputs[1]->sizes[0] == 1 ? Size(1) : n}}), threads);
    if (decoder_of(runner.method())) return runner;
    return std::nullopt;
  } catch (const Error&) {
    // Some instruction needs to know the length. If the fault is another, reading it for one length will say so.
    return std::nullopt;
  }
}

// How many positions every buffer holds. 0 if one, such as a running sum, has lost what it held at an earlier position.
int64_t fewest_positions(const Graph& graph, int64_t context) {
  int64_t fewest = context;
  for (const Node* node : graph.nodes())
    for (const Value x : node->inputs())
      if (x.from<ReadState>() && !node->as<WriteState>()) {
        const auto* put = node->as<Put>();
        if (!put || x != node->input()) return 0;
        fewest = std::min(fewest, x.size(put->axis).lower());
      }
  return fewest;
}

}  // namespace

Ints constant_of(const pte::Program& program, std::string_view name) {
  Ints tokens;
  for (const pte::Method& method : program.methods)
    if (method.name == name)
      for (const int index : method.outputs) {
        const auto* list = std::get_if<pte::IntList>(&method.values[index]);
        for (const int item : list ? list->items : std::vector<int>{index})
          if (const auto* token = std::get_if<int64_t>(&method.values[item])) tokens.push_back(*token);
      }
  return tokens;
}

OpenedModel open_program(const StoredProgram& program, int threads) {
  const bool varies = takes_varying_tokens(program.inputs());
  std::optional<Runner> single =
      varies && !wants_stock_runtime(program.options()) ? for_all_lengths(program, threads) : std::nullopt;
  OpenedModel model{single ? std::move(*single) : Runner(program, threads), {}, stop_tokens_of(program.program())};
  if (varies && !single) optimize(*model.runner.method().graph);
  model.decoder = decoder_of(model.runner.method());
  if (model.decoder && varies) model.decoder->fixed_chunk = false;
  model.has_windows = program.method().notes && !constant_of(program.program(), "get_sliding_window").empty();
  // If every layer has a window, no cache is as long as the context.
  if (model.decoder && model.has_windows)
    for (const int64_t context : constant_of(program.program(), "get_max_context_len"))
      model.decoder->context = std::max(model.decoder->context, context);
  return model;
}

TokenRunner::TokenRunner(OpenedModel model)
    : runner_(std::move(model.runner)),
      decoder_(require_decoder(model.decoder)),
      stop_tokens_(std::move(model.stop_tokens)),
      embedder_(std::move(model.embedder)) {
  const Graph& graph = *runner_.method().graph;
  const Size n = graph.inputs()[0].size(1);
  fewest_ = n.is_static() && !decoder_.fixed_chunk ? 1 : std::max<int64_t>(n.lower(), 1);
  const int64_t positions = fewest_positions(graph, decoder_.context);
  rewinds_ = positions == decoder_.context;
  if (model.has_windows) ring_ = positions;
  if (fewest_ > 1 && (!rewinds_ || fewest_ > decoder_.context))
    throw Error("it takes no fewer than {} tokens at a time, and its cache cannot take a position twice", fewest_)
        .help("export it for one token, or for a length that varies from 1");
}

void TokenRunner::clear() {
  held_.clear();
  furthest_ = 0;
  runner_.clear_state();
}

// A ring that has come round still has the window of any position within a chunk of the furthest.
bool TokenRunner::can_go_on_from(int64_t position) const {
  return rewinds_ || (ring_ > 0 && (furthest_ <= ring_ || furthest_ - position <= decoder_.chunk));
}

int64_t TokenRunner::keep_common(std::span<const int64_t> text) {
  const auto differs = std::ranges::mismatch(held_, text.first(text.size() - 1)).in1;
  if (differs != held_.end() && !can_go_on_from(differs - held_.begin()))
    clear();
  else
    held_.erase(differs, held_.end());
  return std::ssize(held_);
}

std::span<const float> TokenRunner::logits_after(std::span<const int64_t> text,
                                                 std::vector<std::vector<StepTime>>* profile) {
  ensure(held_.size() < text.size() && std::ssize(text) <= decoder_.context, "a text goes on, within the context");
  if (std::ssize(text) < fewest_ && !decoder_.all_logits)
    throw Error("the model takes no fewer than {} tokens, and the prompt has {}", fewest_, text.size())
        .help("export it for a length that varies from 1");
  int64_t row = 0;
  while (held_.size() < text.size()) {
    allow_interrupt();
    // Too few for a call are made up with those before them, and failing that with padding, which is later overwritten.
    const int64_t end = std::min<int64_t>(std::ssize(text), std::ssize(held_) + decoder_.chunk);
    const int64_t start = std::max<int64_t>(0, std::min<int64_t>(std::ssize(held_), end - fewest_));
    Ints tokens(text.begin() + start, text.begin() + end);
    tokens.resize(std::max(end - start, fewest_));
    Tensors inputs = decoder_inputs(decoder_, tokens, {0, std::ssize(tokens), start});
    if (embedder_) inputs[0] = embedder_->embed(tokens);
    logits_ = {};
    try {
      logits_ = runner_.run(inputs, profile ? &profile->emplace_back() : nullptr)[0];
    } catch (...) {
      clear();  // The cache may be half written.
      throw;
    }
    held_.insert(held_.end(), text.begin() + std::ssize(held_), text.begin() + end);
    furthest_ = std::max(furthest_, end);
    row = std::min(end - start, logits_.count() / decoder_.vocabulary) - 1;
  }
  if (logits_.dtype() != DType::f32) logits_ = logits_.cast(DType::f32);
  return {logits_.data<float>() + row * decoder_.vocabulary, static_cast<size_t>(decoder_.vocabulary)};
}

}  // namespace ptec::inline runtime

// What every family has around its layers: the inputs, the embedding, the head, and the method's ports.
#include "models/decoder.h"

#include <algorithm>

#include "models/family.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::inline models {
namespace {

constexpr int64_t default_context = 2048, default_chunk = 128, example_tokens = 4;

DecoderOptions with_defaults(DecoderOptions options, const checkpoint::Config& config) {
  require(options.context >= 0 && options.chunk >= 0, "the context and the chunk cannot be negative");
  if (options.context == 0) options.context = std::min(default_context, config.longest_context);
  if (options.chunk == 0) options.chunk = std::min(default_chunk, options.context);
  if (options.context > config.longest_context)
    throw Error("a context of {} is more than the model's {}", options.context, config.longest_context)
        .note("that is its {}", config.context_limit)
        .help("give --context {} or less", config.longest_context);
  if (options.chunk > options.context)
    throw Error("{} tokens in one call do not fit a context of {}", options.chunk, options.context)
        .help("take fewer at a time, or raise --context");
  return options;
}

std::string pytree(std::string_view type, std::string_view context, const std::string& children = "") {
  return fmt::format(R"({{"type": {}, "context": {}, "children_spec": [{}]}})", type, context, children);
}

class DecoderBuilder {
 public:
  DecoderBuilder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options)
      : config_(checkpoint.config),
        options_(with_defaults(options, config_)),
        n_(options_.fixed_chunk || options_.chunk == 1 ? Size(options_.chunk) : Size::symbol("n", 1, options_.chunk)),
        decoder_{
            .graph = graph_, .config = config_, .weights = DecoderWeights(checkpoint), .context = options_.context} {}

  Method run() {
    const Value tokens = graph_.add_input({DType::i64, {1, n_}}), start = graph_.add_input({DType::i64, {1}});
    decoder_.enter("model", "aten.arange.default");
    decoder_.positions = iota(graph_, n_) + reshape(start, {});
    const Value table = embedding_table(decoder_);
    Value x = embed_tokens(decoder_, table, tokens);
    const Family& family = family_of(config_);
    for (int64_t k = 0; k < config_.layers; ++k) x = family.layer(decoder_, fmt::format("model.layers.{}", k), k, x);
    decoder_.enter("model", "aten.select.int");
    if (!options_.all_logits) x = select(x, 1, n_ - 1);
    graph_.set_outputs({lm_head(decoder_, table, rms_norm(decoder_, "model.norm", x))});
    for (const auto& [buffer, value] : decoder_.state_updates) {
      graph_.set_origin(Origin{buffer.name, "state"});
      graph_.add_node(WriteState{buffer.name}, {value});
      method_.state.push_back(buffer);
    }
    decoder_.weights.refuse_unused();
    describe_call();
    return method_;
  }

 private:
  void describe_call() {
    const std::string leaf = pytree("null", "null"), tuple = R"("builtins.tuple")", none = R"("null")";
    const std::string arguments = pytree(tuple, none, leaf + ", " + leaf),
                      named = pytree(R"("builtins.dict")", R"("[]")");
    method_.in_spec = fmt::format("[1, {}]", pytree(tuple, none, arguments + ", " + named));
    method_.out_spec = fmt::format("[1, {}]", leaf);
    method_.inputs = {{.name = "tokens", .role = Port::tokens}, {.name = "input_pos", .role = Port::positions}};
    method_.outputs = {{.name = "logits", .role = Port::logits}};
    Ints tokens = range(1, 1 + (n_.is_static() ? options_.chunk : std::min(example_tokens, options_.chunk)));
    for (int64_t& token : tokens) token = token * 101 % config_.vocab_size;
    method_.example_inputs = {Constant(Tensor::of(DType::i64, {1, std::ssize(tokens)}, tokens)),
                              Constant(Tensor::of(DType::i64, {1}, Ints{0}))};
    method_.stop_tokens = config_.stop_tokens;
  }

  const checkpoint::Config& config_;
  const DecoderOptions options_;
  const Size n_;  // How many tokens a call has.
  Method method_;
  Graph& graph_ = *method_.graph;
  DecoderContext decoder_;
};

}  // namespace

Method import_decoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options) {
  return DecoderBuilder(checkpoint, options).run();
}

}  // namespace ptec::inline models

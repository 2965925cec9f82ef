// One decoder for every family of checkpoint. Modules have the names that transformers gives them.
#include "import/decoder.h"

#include <algorithm>

#include "base/pages.h"
#include "import/decoder_weights.h"
#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/rotary.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec {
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

Constant lazy_zeros(const Ints& sizes) {
  const Type type{DType::f32, shape_of(sizes)};
  return {type, hash_bytes(bytes_of("zeros " + to_string(type))), [sizes, size = type.largest_bytes()] {
            const std::shared_ptr<std::byte> memory = zeroed_pages(size);
            return Tensor(DType::f32, sizes, Bytes(memory, {memory.get(), size}));
          }};
}

// The cosines or the sines for each position, as [1, 1, context, the width that is turned]. As a matrix, it would be
// taken for an embedding, and quantized.
Tensor rope_table(const checkpoint::Rope& rope, int64_t context, bool sines) {
  const int64_t half = std::ssize(rope.frequencies);
  limits::table.check(product(Ints{context, half}));
  Tensor table(DType::f32, {1, 1, context, 2 * half});
  for (int64_t position = 0; position < context; ++position) {
    float* row = table.data<float>() + position * 2 * half;
    for (int64_t k = 0; k < half; ++k) {
      const double angle = static_cast<float>(position) * rope.frequencies[k];  // The product is rounded to f32.
      row[k] = row[half + k] = static_cast<float>(sines ? std::sin(angle) : std::cos(angle)) * rope.gain;
    }
  }
  return table;
}

std::string pytree(std::string_view type, std::string_view context, const std::string& children = "") {
  return fmt::format(R"({{"type": {}, "context": {}, "children_spec": [{}]}})", type, context, children);
}

class DecoderBuilder {
 public:
  DecoderBuilder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options)
      : config_(checkpoint.config),
        options_(with_defaults(options, config_)),
        weights_(checkpoint),
        n_(options_.fixed_chunk || options_.chunk == 1 ? Size(options_.chunk) : Size::symbol("n", 1, options_.chunk)),
        empty_cache_(lazy_zeros({1, config_.kv_heads, options_.context, config_.head_width})) {}

  Method run() {
    const Value tokens = graph_.add_input({DType::i64, {1, n_}}), start = graph_.add_input({DType::i64, {1}});
    enter("model", "aten.arange.default");
    positions_ = iota(graph_, n_) + reshape(start, {});
    enter("model.embed_tokens", "aten.embedding.default");
    const Value table = graph_.add(weights_.get("model.embed_tokens.weight", {config_.vocabulary, config_.width}));
    Value x = take(table, 0, tokens);
    if (config_.embedding_scale != 1) {
      enter("model.embed_tokens", "aten.mul.Tensor");
      x = x * config_.embedding_scale;
    }
    for (size_t k = 0; k < config_.slides.size(); ++k)
      x = layer(fmt::format("model.layers.{}", k), x, config_.slides[k]);
    enter("model", "aten.select.int");
    if (!options_.all_logits) x = select(x, 1, n_ - 1);
    graph_.set_outputs({head(norm("model.norm", x), table)});
    for (const auto& [name, cache] : caches_) {
      graph_.set_origin(Origin{name, "state"});
      graph_.add_node(WriteState{name}, {cache});
    }
    weights_.refuse_unused();
    describe_call();
    return method_;
  }

 private:
  // What the layers with one kind of attention share.
  struct Sight {
    Value mask, cosines, sines;
  };

  // The nodes that follow are this op of this module.
  void enter(std::string module, const char* op) {
    if (config_.multimodal && module.starts_with("model")) module.replace(0, 5, "model.language_model");
    graph_.set_origin(Origin{std::move(module), op});
  }

  Value norm(const std::string& module, Value x) {
    enter(module, "aten.rms_norm.default");
    Value gain = graph_.add(weights_.get(module + ".weight", {x.size(-1).value()}));
    if (config_.gain_offset != 0) gain = gain + config_.gain_offset;
    return add_op(Norm{.centered = false, .epsilon = static_cast<float>(config_.epsilon)}, {x, gain});
  }

  Value project(const std::string& module, Value x, int64_t width, bool biased) {
    return project_part(module, x, width, 0, width, biased);
  }

  // Of the module's `total` outputs, `width` from `first` on.
  Value project_part(const std::string& module, Value x, int64_t total, int64_t first, int64_t width, bool biased) {
    enter(module, "aten.linear.default");
    const Value weight = graph_.add(weights_.rows(module + ".weight", {total, x.size(-1).value()}, first, width));
    Value bias = biased ? graph_.add(weights_.rows(module + ".bias", {total}, first, width)) : Value();
    if (const std::optional<Constant> added = weights_.added_bias(module, first, width))
      bias = bias ? bias + graph_.add(*added) : graph_.add(*added);
    return linear(x, weight, bias);
  }

  // Several projections of `x`. A weight that holds them all is cut up now, so that no call has to cut its result.
  Values project_each(const std::string& parent, Value x, const std::vector<std::pair<const char*, int64_t>>& parts,
                      const char* fused_name, bool biased) {
    Values results;
    int64_t total = 0, first = 0;
    for (const auto& [name, width] : parts) total += width;
    for (const auto& [name, width] : parts) {
      if (!config_.fused) {
        results.push_back(project(parent + name, x, width, biased));
        continue;
      }
      results.push_back(project_part(parent + fused_name, x, total, first, width, false));
      first += width;
    }
    return results;
  }

  const Sight& sight(bool slides) {
    Sight& sight = sights_[slides];
    if (sight.mask) return sight;
    const int64_t context = options_.context;
    enter("model", "aten.le.Tensor");
    const Value keys = constant(graph_, Tensor::of(DType::i64, {1, 1, 1, context}, range(0, context)));
    const Value queries = reshape(positions_, {1, 1, n_, 1});
    sight.mask = less_equal(keys, queries);
    if (slides && config_.window < context)
      sight.mask = sight.mask & greater(keys, queries - static_cast<double>(config_.window));
    enter("model.rotary_emb", "aten.embedding.default");
    const auto look_up = [&](bool sines) {
      const Tensor table = rope_table(slides ? config_.sliding_rope : config_.rope, context, sines);
      return take(constant(graph_, table), 2, positions_);
    };
    sight.cosines = look_up(false);
    sight.sines = look_up(true);
    return sight;
  }

  static Value turn(Value x, const Sight& sight) {
    const Size turned = sight.sines.size(-1), rest = x.size(-1) - turned;
    const Value front = add_op(Rotary{}, {slice(x, -1, 0, turned), sight.cosines, sight.sines});
    return rest == 0 ? front : concat({front, slice(x, -1, turned, rest)}, -1);
  }

  // The whole cache, with `fresh` at this call's positions.
  Value remember(const std::string& name, Value fresh) {
    const Value cache = graph_.add(ReadState{name, empty_cache_});
    return caches_.emplace_back(name, add_op(Put{2}, {cache, positions_, fresh})).second;
  }

  Value attention(const std::string& module, Value x, bool slides) {
    const int64_t d = config_.head_width, width = config_.heads * d, kv_width = config_.kv_heads * d;
    Values qkv = project_each(module, x, {{".q_proj", width}, {".k_proj", kv_width}, {".v_proj", kv_width}},
                              ".qkv_proj", config_.qkv_bias);
    enter(module, "aten.view.default");
    for (Value& each : qkv) each = unflatten(each, -1, {each.size(-1) / d, d});
    if (config_.head_norms) qkv = {norm(module + ".q_norm", qkv[0]), norm(module + ".k_norm", qkv[1]), qkv[2]};
    const Sight& seen = sight(slides);
    enter(module, "aten.transpose.int");
    for (Value& each : qkv) each = transpose(each, 1, 2);
    enter(module, "apply_rotary_pos_emb");
    qkv = {turn(qkv[0], seen), turn(qkv[1], seen), qkv[2]};
    enter(module, "aten.index_copy_.default");
    const Value keys = remember(module + ".key_cache", qkv[1]), values = remember(module + ".value_cache", qkv[2]);
    enter(module, "aten.scaled_dot_product_attention.default");
    x = add_op(Attention{config_.attention_scale}, {qkv[0], keys, values, seen.mask});
    enter(module, "aten.transpose.int");
    return project(module + ".o_proj", flatten(transpose(x, 1, 2), 2), config_.width, config_.output_bias);
  }

  Value mlp(const std::string& module, Value x) {
    const Values both = project_each(module, x, {{".gate_proj", config_.mlp_width}, {".up_proj", config_.mlp_width}},
                                     ".gate_up_proj", config_.mlp_bias);
    enter(module + (config_.fused ? ".activation_fn" : ".act_fn"),
          config_.gelu ? "aten.gelu.default" : "aten.silu.default");
    const Value gate = unary(config_.gelu ? Unary::gelu_tanh : Unary::silu, both[0]);
    enter(module, "aten.mul.Tensor");
    return project(module + ".down_proj", gate * both[1], config_.width, config_.mlp_bias);
  }

  Value layer(const std::string& module, Value x, bool slides) {
    const auto add = [&](Value change, const char* output_norm) {
      if (config_.output_norms) change = norm(module + output_norm, change);
      enter(module, "aten.add.Tensor");
      x = x + change;
    };
    add(attention(module + ".self_attn", norm(module + ".input_layernorm", x), slides), ".post_attention_layernorm");
    const char* mlp_norm = config_.output_norms ? ".pre_feedforward_layernorm" : ".post_attention_layernorm";
    add(mlp(module + ".mlp", norm(module + mlp_norm, x)), ".post_feedforward_layernorm");
    return x;
  }

  Value head(Value x, Value table) {
    if (!config_.tied) return project("lm_head", x, config_.vocabulary, false);
    // Some files hold the tied weight twice. If the two differ, releases of transformers disagree on which counts.
    if (const std::string name = "lm_head.weight";
        weights_.has(name) && weights_.get(name, fixed(table.shape())).hash() != table.constant()->hash())
      throw Error("its {} is not the embedding, to which config.json ties it", name)
          .help("set tie_word_embeddings to false, or remove that tensor");
    enter("lm_head", "aten.linear.default");
    return linear(x, table);
  }

  void describe_call() {
    const std::string leaf = pytree("null", "null"), tuple = R"("builtins.tuple")", none = R"("null")";
    const std::string arguments = pytree(tuple, none, leaf + ", " + leaf),
                      named = pytree(R"("builtins.dict")", R"("[]")");
    method_.in_spec = fmt::format("[1, {}]", pytree(tuple, none, arguments + ", " + named));
    method_.out_spec = fmt::format("[1, {}]", leaf);
    method_.inputs = {{"tokens"}, {"input_pos"}};
    method_.outputs = {{"logits"}};
    Ints tokens = range(1, 1 + (n_.is_static() ? options_.chunk : std::min(example_tokens, options_.chunk)));
    for (int64_t& token : tokens) token = token * 101 % config_.vocabulary;
    method_.example_inputs = {Constant(Tensor::of(DType::i64, {1, std::ssize(tokens)}, tokens)),
                              Constant(Tensor::of(DType::i64, {1}, Ints{0}))};
    method_.stop_tokens = config_.stop_tokens;
  }

  const checkpoint::Config& config_;
  const DecoderOptions options_;
  DecoderWeights weights_;
  const Size n_;
  const Constant empty_cache_;
  Method method_;
  Graph& graph_ = *method_.graph;
  Value positions_;
  Sight sights_[2];
  std::vector<std::pair<std::string, Value>> caches_;
};

}  // namespace

Method import_decoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options) {
  return DecoderBuilder(checkpoint, options).run();
}

}  // namespace ptec

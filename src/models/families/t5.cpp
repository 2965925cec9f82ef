// T5, and with a gated MLP and a head of their own, T5 1.1 and Flan-T5.
#include <algorithm>
#include <cmath>

#include "formats/checkpoint/config_parts.h"
#include "models/blocks/seq2seq_blocks.h"
#include "models/family.h"
#include "models/method_builder.h"
#include "models/seq2seq.h"
#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

// Its positions are relative, so the model has no limit of its own. It was trained on texts of the first length.
constexpr int64_t t5_usual_length = 512, t5_longest = 8192;

// Config::layers is the decoder's.
struct T5Config {
  int64_t encoder_layers, buckets, max_distance, start_token;
  bool gated, scales_output;
  Seq2SeqActivation activation;
};
const T5Config& t5_of(const checkpoint::Config& config) { return std::any_cast<const T5Config&>(config.own); }

checkpoint::Config read_t5(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"eos_token_id": 1})");
  // The second is its name in the first releases of transformers.
  if (settings.texts("architectures") != std::vector<std::string>{"T5WithLMHeadModel"})
    expect_architecture(settings, "T5ForConditionalGeneration");
  const auto flag_or = [&](const char* key, bool fallback) {
    return settings.has(key) ? settings.flag(key) : fallback;
  };
  const std::string mlp = settings.text("feed_forward_proj", "relu");
  const std::string activation = mlp == "gated-gelu" ? "gelu_new" : std::string(split(mlp, '-').back());
  const T5Config own{.encoder_layers = settings.count("num_layers", 6),
                     .buckets = settings.count("relative_attention_num_buckets", 32, /*least=*/4),
                     .max_distance = settings.count("relative_attention_max_distance", 128),
                     .start_token = settings.count("decoder_start_token_id", 0, /*least=*/0),
                     .gated = flag_or("is_gated_act", mlp.starts_with("gated-")),
                     .scales_output = flag_or("scale_decoder_outputs", flag_or("tie_word_embeddings", true)),
                     .activation = seq2seq_activation("activation", settings.text("dense_act_fn", activation))};
  require(own.max_distance > own.buckets / 2, "relative_attention_max_distance cannot be {} with {} buckets",
          own.max_distance, own.buckets);
  checkpoint::Config config;
  config.vocab_size = settings.count("vocab_size", 32128);
  config.hidden_size = settings.count("d_model", 512);
  config.intermediate_size = settings.count("d_ff", 2048);
  config.layers = settings.count("num_decoder_layers", own.encoder_layers);
  config.heads = settings.count("num_heads", 8);
  config.head_dim = settings.count("d_kv", 64);
  config.epsilon = settings.number("layer_norm_epsilon", 1e-6);
  config.stop_tokens = settings.tokens("eos_token_id");
  config.own = own;
  ignore_other_keys(settings);
  return config;
}

// The chunk is the most tokens that the encoder takes, and the context the most that the decoder writes.
DecoderOptions t5_lengths(DecoderOptions options) {
  for (int64_t* length : {&options.chunk, &options.context}) {
    if (*length == 0) *length = t5_usual_length;
    if (*length < 0 || *length > t5_longest)
      throw Error("T5 cannot be built for texts of {} tokens", *length)
          .help("give --chunk and --context {} or less", t5_longest);
  }
  return options;
}

// `offset` is the key's position less the query's. It rounds as transformers does, in f32.
int64_t t5_bucket(const T5Config& t5, int64_t offset, bool both_ways) {
  const int64_t buckets = both_ways ? t5.buckets / 2 : t5.buckets, exact = buckets / 2;
  const int64_t first = offset > 0 ? buckets : 0, distance = std::abs(offset);
  if (distance < exact) return first + distance;
  const auto span = static_cast<float>(std::log(static_cast<double>(t5.max_distance) / static_cast<double>(exact)));
  const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact)) / span;
  return first + std::min(exact + static_cast<int64_t>(share * static_cast<float>(buckets - exact)), buckets - 1);
}

// The bias of each head at each of the offsets, as [1, offsets, heads]. A matrix would be quantized.
Value t5_bias_table(DecoderContext& model, const std::string& stack, const Ints& offsets) {
  const T5Config& t5 = t5_of(model.config);
  const std::string module = stack + ".block.0.layer.0.SelfAttention.relative_attention_bias";
  model.enter(module, "aten.embedding.default");
  const Constant weight = model.weights.get(module + ".weight", {t5.buckets, model.config.heads});
  Ints buckets;
  for (const int64_t offset : offsets) buckets.push_back(t5_bucket(t5, offset, stack == "encoder"));
  const Constant rows(Tensor::of(DType::i64, {1, std::ssize(offsets)}, buckets));
  return constant(model.graph, Constant::derive(Take{0}, {weight, rows}).load());
}

// Files hold it under any or all of three names.
Value t5_table(DecoderContext& model, const std::string& stack) {
  const std::string names[] = {stack + ".embed_tokens.weight", "shared.weight", "encoder.embed_tokens.weight",
                               "decoder.embed_tokens.weight"};
  const auto* found = std::ranges::find_if(names, [&](const std::string& name) { return model.weights.has(name); });
  const std::string& name = found == std::end(names) ? names[1] : *found;
  model.enter(stack + ".embed_tokens", "aten.embedding.default");
  return model.graph.add(model.weights.get(name, {model.config.vocab_size, model.config.hidden_size}));
}

Value t5_heads(DecoderContext& model, const std::string& module, Value x) {
  const checkpoint::Config& config = model.config;
  return split_heads(project(model, module, x, config.heads * config.head_dim, /*biased=*/false), config.heads);
}

// `inputs` are those of Attention. The scores are not scaled.
Value t5_attend(DecoderContext& model, const std::string& module, const Values& inputs) {
  model.enter(module, "aten.scaled_dot_product_attention.default");
  const Value x = merge_heads(add_op(Attention{}, inputs));
  return project(model, module + ".o", x, model.config.hidden_size, /*biased=*/false);
}

Value add_t5_mlp(DecoderContext& model, const std::string& layer, Value x) {
  const T5Config& t5 = t5_of(model.config);
  const std::string module = layer + ".DenseReluDense";
  const Value normed = rms_norm(model, layer + ".layer_norm", x);
  const auto widened = [&](const char* name) {
    return project(model, module + name, normed, model.config.intermediate_size, /*biased=*/false);
  };
  Value y = widened(t5.gated ? ".wi_0" : ".wi");
  model.enter(module + ".act", "activation");
  y = t5.activation(y);
  if (t5.gated) y = y * widened(".wi_1");
  return add_residual(model, layer, x, project(model, module + ".wo", y, model.config.hidden_size, /*biased=*/false));
}

// `bias` has an entry for each position that is filled.
Value add_t5_self_attention(DecoderContext& model, const std::string& layer, Value x, Value bias) {
  const std::string module = layer + ".SelfAttention";
  const Value normed = rms_norm(model, layer + ".layer_norm", x);
  const auto cached = [&](const char* projection, const char* cache) {
    const Value rows = t5_heads(model, module + projection, normed);
    return slice(put_in_cache(model, module + cache, rows, model.positions, model.context), 2, 0, bias.size(-1));
  };
  const Values inputs{t5_heads(model, module + ".q", normed), cached(".k", ".key_cache"), cached(".v", ".value_cache"),
                      bias};
  return add_residual(model, layer, x, t5_attend(model, module, inputs));
}

Value add_t5_cross_attention(DecoderContext& model, const std::string& layer, Value x, const EncoderFrames& frames) {
  const std::string module = layer + ".EncDecAttention";
  const auto cached = [&](const char* projection, const char* cache) {
    return cross_cache(model, module + cache, t5_heads(model, module + projection, frames.fresh), frames);
  };
  const Values inputs{t5_heads(model, module + ".q", rms_norm(model, layer + ".layer_norm", x)),
                      cached(".k", ".key_cache"), cached(".v", ".value_cache")};
  return add_residual(model, layer, x, t5_attend(model, module, inputs));
}

// Leaves out the copies of the table, and a bias that early files have and transformers drops.
bool is_t5_weight(const std::string& tensor) {
  return tensor != "shared.weight" && !tensor.ends_with(".embed_tokens.weight") &&
         !tensor.ends_with(".EncDecAttention.relative_attention_bias.weight");
}

Method with_t5_constants(Method method, const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options) {
  method.runner_constants = seq2seq_runner_constants(checkpoint, t5_of(checkpoint.config).start_token, options.context);
  method.runner_constants["max_hidden_seq_length"] = {options.chunk};
  return method;
}

Method t5_encoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& given) {
  const DecoderOptions options = t5_lengths(given);
  MethodBuilder builder(checkpoint);
  DecoderContext& model = builder.layers();
  const Value tokens = builder.add_input({.name = "input_ids"}, {1, token_count(options)},
                                         example_tokens(options, checkpoint.config.vocab_size));
  const Value biases = t5_bias_table(model, "encoder", range(1 - options.chunk, options.chunk));
  const Value positions = iota(model.graph, tokens.size(1));
  const Value rows = unsqueeze(positions + static_cast<double>(options.chunk - 1), 0) - unsqueeze(positions, 1);
  const Value bias = move_axis(take(biases, 1, rows), 3, 1);
  Value x = take(t5_table(model, "encoder"), 0, tokens);
  for (int64_t k = 0; k < t5_of(checkpoint.config).encoder_layers; ++k) {
    const std::string block = fmt::format("encoder.block.{}.layer.", k), module = block + "0.SelfAttention";
    const Value normed = rms_norm(model, block + "0.layer_norm", x);
    const Values inputs{t5_heads(model, module + ".q", normed), t5_heads(model, module + ".k", normed),
                        t5_heads(model, module + ".v", normed), bias};
    x = add_t5_mlp(model, block + "1", add_residual(model, block + "0", x, t5_attend(model, module, inputs)));
  }
  x = rms_norm(model, "encoder.final_layer_norm", x);
  const auto is_own = [](const std::string& tensor) { return tensor.starts_with("encoder.") && is_t5_weight(tensor); };
  return with_t5_constants(builder.finish({.name = "encoder_hidden_states"}, x, is_own), checkpoint, options);
}

Value t5_logits(DecoderContext& model, Value token, Value encoded) {
  const checkpoint::Config& config = model.config;
  model.enter("decoder", "aten.slice.Tensor");
  const Size filled = Size::symbol("filled", 1, model.context);
  const Value last = minimum(select(model.positions, 0, 0), static_cast<double>(model.context - 1));
  model.graph.add_node(DefineSize{filled}, {last + 1});
  const EncoderFrames frames = encoder_frames(model, encoded);
  const Value biases = unsqueeze(transpose(t5_bias_table(model, "decoder", range(1 - model.context, 1)), 1, 2), 2);
  const Value bias = slice(biases, 3, model.context - filled, filled);
  const Value table = t5_table(model, "decoder");
  Value x = take(table, 0, token);
  for (int64_t k = 0; k < config.layers; ++k) {
    const std::string block = fmt::format("decoder.block.{}.layer.", k);
    x = add_t5_self_attention(model, block + "0", x, bias);
    x = add_t5_cross_attention(model, block + "1", x, frames);
    x = add_t5_mlp(model, block + "2", x);
  }
  x = rms_norm(model, "decoder.final_layer_norm", x);
  if (t5_of(config).scales_output) x = x * (1 / std::sqrt(static_cast<double>(config.hidden_size)));
  model.enter("lm_head", "aten.linear.default");
  return linear(x, head_weight(model.weights, "lm_head.weight", table));
}

Method t5_text_decoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& given) {
  const checkpoint::Config& config = checkpoint.config;
  const DecoderOptions options = t5_lengths(given);
  MethodBuilder builder(checkpoint, options.context);
  const int64_t example_length = example_tokens(options, config.vocab_size).count();
  const Value token = builder.add_input({.name = "decoder_input_ids"}, {1, 1}, Tensor::of(DType::i64, {1, 1}, Ints{0}));
  const Value encoded =
      builder.add_input({.name = "encoder_hidden_states"}, {1, token_count(options), config.hidden_size},
                        example_noise({1, example_length, config.hidden_size}));
  builder.layers().positions = builder.add_input({.name = "cache_position"}, {1}, Tensor::of(DType::i64, {1}, Ints{0}));
  const Value logits = t5_logits(builder.layers(), token, encoded);
  const auto is_own = [](const std::string& tensor) { return !tensor.starts_with("encoder.") && is_t5_weight(tensor); };
  return with_t5_constants(builder.finish({.name = "logits"}, logits, is_own), checkpoint, options);
}

const RegisterFamily t5_family({.model_type = "t5",
                                .read_config = read_t5,
                                .methods = {{"encoder", t5_encoder}, {"text_decoder", t5_text_decoder}}});

}  // namespace

}  // namespace ptec::inline models

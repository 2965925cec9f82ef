// Whisper: `encoder` and `text_decoder` for ExecuTorch's speech runner, and `encode` and `decode` for React Native.
#include <cmath>

#include "formats/checkpoint/config_parts.h"
#include "formats/samples/log_mel.h"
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

// Config has the decoder's sizes.
struct WhisperConfig {
  int64_t mel_bins, frames, encoder_layers, encoder_heads, encoder_ffn, start_token;
  Seq2SeqActivation activation;
};
const WhisperConfig& whisper_of(const checkpoint::Config& config) {
  return std::any_cast<const WhisperConfig&>(config.own);
}

checkpoint::Config read_whisper(checkpoint::Settings& settings) {
  settings.set_defaults(R"({"eos_token_id": 50256, "tie_word_embeddings": true})");
  expect_architecture(settings, "WhisperForConditionalGeneration");
  checkpoint::Config config;
  config.vocab_size = settings.count("vocab_size", 51865);
  config.hidden_size = settings.count("d_model", 384);
  config.intermediate_size = settings.count("decoder_ffn_dim", 1536);
  config.layers = settings.count("decoder_layers", 4);
  config.heads = settings.count("decoder_attention_heads", 6);
  config.longest_context = settings.count("max_target_positions", 448);
  config.context_limit = "max_target_positions";
  config.epsilon = 1e-5;
  config.tied = settings.flag("tie_word_embeddings");
  config.stop_tokens = settings.tokens("eos_token_id");
  const WhisperConfig own{
      .mel_bins = settings.count("num_mel_bins", 80),
      .frames = settings.count("max_source_positions", 1500),
      .encoder_layers = settings.count("encoder_layers", 4),
      .encoder_heads = settings.count("encoder_attention_heads", 6),
      .encoder_ffn = settings.count("encoder_ffn_dim", 1536),
      .start_token = settings.count("decoder_start_token_id", 50257, /*least=*/0),
      .activation = seq2seq_activation("activation_function", settings.text("activation_function", "gelu"))};
  for (const int64_t heads : {config.heads, own.encoder_heads})
    require(config.hidden_size % heads == 0, "d_model, {}, cannot be split into {} heads", config.hidden_size, heads);
  limits::table.check(own.frames * std::max(config.hidden_size, own.mel_bins));
  config.own = own;
  ignore_other_keys(settings);
  return config;
}

// What transcribing needs of generation_config.json, so that a program can do without the file.
void add_generation_constants(std::map<std::string, Ints>& constants, checkpoint::Settings settings) {
  namespace names = seq2seq_constants;
  const auto add = [&](const char* name, const Ints& values) {
    if (!values.empty()) constants[name] = values;
  };
  add(names::no_timestamps, settings.tokens("no_timestamps_token_id"));
  add(names::suppressed, settings.tokens("suppress_tokens"));
  add(names::suppressed_first, settings.tokens("begin_suppress_tokens"));
  add(names::latest_first_timestamp, settings.tokens("max_initial_timestamp_index"));
  if (settings.has("is_multilingual") && !settings.flag("is_multilingual")) return;
  checkpoint::Settings languages = settings.part("lang_to_id"), tasks = settings.part("task_to_id");
  for (const auto& [language, token] : languages.unread())
    constants[names::languages].push_back(languages.count(language, {}, /*least=*/0));
  add(names::transcribe, tasks.tokens("transcribe"));
  add(names::translate, tasks.tokens("translate"));
}

std::map<std::string, Ints> whisper_constants(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& given) {
  if (given.fixed_chunk) throw Error("Whisper's runners settle its sizes").help("leave --shape out");
  const int64_t context = with_defaults(given, checkpoint.config).context;
  auto constants = seq2seq_runner_constants(checkpoint, whisper_of(checkpoint.config).start_token, context);
  constants[seq2seq_constants::sample_rate] = {sound::MelOptions().rate};
  within("generation_config.json",
         [&] { add_generation_constants(constants, checkpoint::Settings(checkpoint.generation_json)); });
  return constants;
}

Value whisper_norm(DecoderContext& model, const std::string& module, Value x) {
  return layer_norm(model, module, x, model.config.epsilon);
}

// Keys have no bias.
Value whisper_heads(DecoderContext& model, const std::string& module, Value x, int64_t heads) {
  return split_heads(project(model, module, x, model.config.hidden_size, !module.ends_with(".k_proj")), heads);
}

// `inputs` are those of Attention.
Value whisper_attend(DecoderContext& model, const std::string& module, const Values& inputs) {
  model.enter(module, "aten.scaled_dot_product_attention.default");
  const Value x = add_op(Attention{1 / std::sqrt(static_cast<double>(inputs[0].size(-1).value()))}, inputs);
  return project(model, module + ".out_proj", merge_heads(x), model.config.hidden_size, /*biased=*/true);
}

Value add_whisper_mlp(DecoderContext& model, const std::string& layer, Value x, int64_t width) {
  Value y = project(model, layer + ".fc1", whisper_norm(model, layer + ".final_layer_norm", x), width, /*biased=*/true);
  model.enter(layer + ".activation_fn", "activation");
  y = whisper_of(model.config).activation(y);
  return add_residual(model, layer, x, project(model, layer + ".fc2", y, model.config.hidden_size, /*biased=*/true));
}

// It is a linear layer, as those can be quantized in every scheme, and with no calibration. `x` is [1, n, channels].
Value whisper_convolution(DecoderContext& model, const std::string& module, Value x, int64_t stride) {
  constexpr int64_t taps = 3;
  const int64_t width = model.config.hidden_size;
  model.enter(module, "aten.conv1d.default");
  const Value filter = model.graph.add(model.weights.get(module + ".weight", {width, x.size(2).value(), taps}));
  const Value bias = model.graph.add(model.weights.get(module + ".bias", {width}));
  x = linear(sliding_windows(pad(squeeze(x, 0), 0, 1, 1), taps, stride), flatten(transpose(filter, 1, 2), 1), bias);
  model.enter("model.encoder", "aten.gelu.default");
  return unary(Unary::gelu, x);
}

// As [1, positions, width]. A matrix would be taken for an embedding, and quantized.
Value position_table(DecoderContext& model, const std::string& module, int64_t positions) {
  model.enter(module, "aten.embedding.default");
  return unsqueeze(model.graph.add(model.weights.get(module + ".weight", {positions, model.config.hidden_size})), 0);
}

Value whisper_encoder_layer(DecoderContext& model, const std::string& layer, Value x) {
  const WhisperConfig& whisper = whisper_of(model.config);
  const std::string module = layer + ".self_attn";
  const Value normed = whisper_norm(model, module + "_layer_norm", x);
  Values inputs;
  for (const char* name : {".q_proj", ".k_proj", ".v_proj"})
    inputs.push_back(whisper_heads(model, module + name, normed, whisper.encoder_heads));
  x = add_residual(model, layer, x, whisper_attend(model, module, inputs));
  return add_whisper_mlp(model, layer, x, whisper.encoder_ffn);
}

Value whisper_self_attention(DecoderContext& model, const std::string& module, Value x, Value mask) {
  x = whisper_norm(model, module + "_layer_norm", x);
  const auto cached = [&](const char* projection, const char* cache) {
    const Value rows = whisper_heads(model, module + projection, x, model.config.heads);
    return put_in_cache(model, module + cache, rows, model.positions, model.context);
  };
  const Value queries = whisper_heads(model, module + ".q_proj", x, model.config.heads);
  return whisper_attend(model, module,
                        {queries, cached(".k_proj", ".key_cache"), cached(".v_proj", ".value_cache"), mask});
}

Value whisper_cross_attention(DecoderContext& model, const std::string& module, Value x, const EncoderFrames& frames) {
  x = whisper_norm(model, module + "_layer_norm", x);
  const auto cached = [&](const char* projection, const char* cache) {
    const Value rows = whisper_heads(model, module + projection, frames.fresh, model.config.heads);
    return cross_cache(model, module + cache, rows, frames);
  };
  const Value queries = whisper_heads(model, module + ".q_proj", x, model.config.heads);
  return whisper_attend(model, module, {queries, cached(".k_proj", ".key_cache"), cached(".v_proj", ".value_cache")});
}

bool is_whisper_encoders(const std::string& tensor) { return tensor.starts_with("model.encoder."); }

Method whisper_encoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options) {
  const WhisperConfig& whisper = whisper_of(checkpoint.config);
  MethodBuilder builder(checkpoint);
  DecoderContext& model = builder.layers();
  const Ints sizes{1, whisper.mel_bins, 2 * whisper.frames};
  Value x = builder.add_input({.name = "input_features"}, shape_of(sizes), example_noise(sizes));
  model.enter("model.encoder", "aten.permute.default");
  x = whisper_convolution(model, "model.encoder.conv1", transpose(x, 1, 2), 1);
  x = whisper_convolution(model, "model.encoder.conv2", x, 2);
  x = add_residual(model, "model.encoder", x, position_table(model, "model.encoder.embed_positions", whisper.frames));
  for (int64_t k = 0; k < whisper.encoder_layers; ++k)
    x = whisper_encoder_layer(model, fmt::format("model.encoder.layers.{}", k), x);
  x = whisper_norm(model, "model.encoder.layer_norm", x);
  Method method = builder.finish({.name = "encoder_hidden_states"}, x, is_whisper_encoders);
  method.runner_constants = whisper_constants(checkpoint, options);
  return method;
}

Value whisper_logits(DecoderContext& model, Value tokens, Value encoded) {
  const checkpoint::Config& config = model.config;
  const Ints table_sizes{config.vocab_size, config.hidden_size};
  model.enter("model.decoder", "aten.le.Tensor");
  const EncoderFrames frames = encoder_frames(model, encoded);
  const Value keys = constant(model.graph, Tensor::of(DType::i64, {1, 1, 1, model.context}, range(0, model.context)));
  const Value mask = less_equal(keys, reshape(model.positions, {1, 1, tokens.size(1), 1}));
  model.enter("model.decoder.embed_tokens", "aten.embedding.default");
  const Value table = model.graph.add(model.weights.get("model.decoder.embed_tokens.weight", table_sizes));
  Value x = take(table, 0, tokens);
  const Value positions = position_table(model, "model.decoder.embed_positions", config.longest_context);
  x = add_residual(model, "model.decoder", x, take(positions, 1, model.positions));
  for (int64_t k = 0; k < config.layers; ++k) {
    const std::string layer = fmt::format("model.decoder.layers.{}", k);
    x = add_residual(model, layer, x, whisper_self_attention(model, layer + ".self_attn", x, mask));
    x = add_residual(model, layer, x, whisper_cross_attention(model, layer + ".encoder_attn", x, frames));
    x = add_whisper_mlp(model, layer, x, config.intermediate_size);
  }
  x = whisper_norm(model, "model.decoder.layer_norm", x);
  if (!config.tied) return project(model, "proj_out", x, config.vocab_size, /*biased=*/false);
  model.enter("proj_out", "aten.linear.default");
  return linear(x, head_weight(model.weights, "proj_out.weight", table));
}

Method whisper_decode(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& given) {
  const checkpoint::Config& config = checkpoint.config;
  const DecoderOptions options = with_defaults(given, config);
  MethodBuilder builder(checkpoint, options.context);
  const Size count = token_count(options);
  const Tensor example = example_tokens(options, config.vocab_size);
  const Ints sizes{1, whisper_of(config).frames, config.hidden_size};
  const Value tokens = builder.add_input({.name = "decoder_input_ids"}, {1, count}, example);
  builder.layers().positions = builder.add_input({.name = "cache_position"}, {count},
                                                 Tensor::of(DType::i64, {example.count()}, range(0, example.count())));
  const Value encoded = builder.add_input({.name = "encoder_hidden_states"}, shape_of(sizes), example_noise(sizes));
  Method method = builder.finish({.name = "logits"}, whisper_logits(builder.layers(), tokens, encoded),
                                 std::not_fn(is_whisper_encoders));
  method.runner_constants = whisper_constants(checkpoint, given);
  return method;
}

Method whisper_text_decoder(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options) {
  return for_one_token(whisper_decode(checkpoint, options));
}

Method whisper_encode(const checkpoint::Checkpoint& checkpoint, const DecoderOptions& options) {
  return with_log_mel(whisper_encoder(checkpoint, options));
}

const RegisterFamily whisper_family({.model_type = "whisper",
                                     .read_config = read_whisper,
                                     .methods = {{"encoder", whisper_encoder},
                                                 {"text_decoder", whisper_text_decoder},
                                                 {"encode", whisper_encode},
                                                 {"decode", whisper_decode}}});

}  // namespace

}  // namespace ptec::inline models

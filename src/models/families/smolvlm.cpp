// SmolVLM and Idefics 3: SigLIP, a pixel shuffle and Llama, as the methods of ExecuTorch's multimodal runner.
#include <algorithm>
#include <utility>

#include "formats/checkpoint/config_parts.h"
#include "models/blocks/siglip.h"
#include "models/family.h"
#include "models/method_builder.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

// The runner gives each text and each picture to the decoder in one call.
constexpr int64_t default_multimodal_chunk = 512;

struct SmolVlm {
  Siglip tower;
  int64_t shuffle;  // A square of this many patches to a side becomes one token.

  int64_t tokens_per_side() const { return tower.patches_per_side() / shuffle; }
};

checkpoint::Config read_smolvlm(checkpoint::Settings& settings, std::string_view architecture) {
  expect_architecture(settings, architecture);
  checkpoint::Settings text = settings.part("text_config"), vision = settings.part("vision_config");
  if (const std::string inner = text.text("model_type", "llama"); inner != "llama")
    throw checkpoint::unsupported(text.path("model_type"), inner);
  text.set_defaults(R"({"max_position_embeddings": 2048, "eos_token_id": 2, "num_attention_heads": 32})");
  text.ignore("architectures");
  checkpoint::Config config = read_llama_like(text);
  config.qkv_bias = config.output_bias = text.flag("attention_bias");
  config.mlp_bias = text.flag("mlp_bias");
  refuse_unread(text);
  config.tied = settings.flag("tie_word_embeddings");

  vision.set_defaults(R"({"hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12,
                          "num_attention_heads": 16, "image_size": 224, "patch_size": 32})");
  const SmolVlm own{Siglip::read(vision), settings.count("scale_factor", 2)};
  require(own.tower.patches_per_side() % own.shuffle == 0,
          "{} patches to a side cannot be merged by a scale_factor of {}", own.tower.patches_per_side(), own.shuffle);
  // The model reads none of these.
  for (const char* key : {"model_type", "max_image_size", "size", "use_base_siglip", "tie_word_embeddings"})
    vision.ignore(key);
  for (const char* key : {"vocab_size", "use_reentrant_checkpointing", "image_seq_len"}) settings.ignore(key);
  refuse_unread(vision);
  config.own = own;
  return config;
}

bool is_for_pictures(const std::string& tensor) {
  return tensor.starts_with("model.vision_model.") || tensor.starts_with("model.connector.");
}

// With its decoder's modules named as in a model for text alone.
checkpoint::Checkpoint as_text_model(checkpoint::Checkpoint model) {
  const auto rename = [](auto& by_name) {
    constexpr std::string_view prefix = "model.text_model.";
    for (auto [name, entry] : std::exchange(by_name, {}))
      by_name.emplace(name.starts_with(prefix) ? "model." + name.substr(prefix.size()) : name, entry);
  };
  rename(model.tensors);
  rename(model.loras);
  return model;
}

DecoderOptions multimodal_options(DecoderOptions options, const checkpoint::Config& config) {
  const int64_t side = std::any_cast<const SmolVlm&>(config.own).tokens_per_side();
  if (options.chunk == 0)
    options.chunk = std::min(std::max(default_multimodal_chunk, side * side), with_defaults(options, config).context);
  if (options.fixed_chunk || options.chunk < side * side)
    throw Error("its runner gives the decoder texts of any length, and the {} tokens of a picture at once", side * side)
        .help("leave --shape out, and give --chunk and --context at least {}", side * side);
  return with_defaults(options, config);
}

// transformers sorts each patch's coordinate, as a fraction in f32, into buckets. That can round into the one before.
Ints patch_positions(int64_t side) {
  const double step = 1 / static_cast<double>(side);
  Ints buckets(side), positions;
  for (int64_t k = 0; k < side; ++k)
    for (int64_t edge = 1; edge < side; ++edge)
      buckets[k] +=
          static_cast<float>(static_cast<double>(edge) * step) <= static_cast<float>(k) * static_cast<float>(step);
  for (const int64_t row : buckets)
    for (const int64_t column : buckets) positions.push_back(row * side + column);
  return positions;
}

Method build_vision_encoder(const checkpoint::Checkpoint& model, const DecoderOptions&) {
  const auto& own = std::any_cast<const SmolVlm&>(model.config.own);
  const Siglip& tower = own.tower;
  MethodBuilder builder(model);
  const Ints sizes{1, tower.channels, tower.image_size, tower.image_size};
  std::vector<float> stripes(product(sizes));
  for (size_t k = 0; k < stripes.size(); ++k) stripes[k] = static_cast<float>(k % 101) / 50 - 1;
  const Value pixels =
      builder.add_input({.name = "pixel_values"}, shape_of(sizes), Tensor(DType::f32, sizes).assign(stripes));
  Value x = tower.encode(builder.layers(), "model.vision_model", pixels, patch_positions(tower.patches_per_side()));

  const int64_t side = own.tokens_per_side();
  builder.layers().enter("model.connector", "aten.permute.default");
  x = transpose(reshape(x, {side, own.shuffle, side, own.shuffle * tower.width}), 1, 2);
  x = reshape(x, {1, side * side, own.shuffle * own.shuffle * tower.width});
  x = project(builder.layers(), "model.connector.modality_projection.proj", x, model.config.hidden_size,
              /*biased=*/false);
  return builder.finish({.name = "embeddings"}, x, is_for_pictures);
}

Method build_token_embedding(const checkpoint::Checkpoint& model, const DecoderOptions& given) {
  const DecoderOptions options = multimodal_options(given, model.config);
  const checkpoint::Checkpoint text = as_text_model(model);
  MethodBuilder builder(text);
  const Value tokens =
      builder.add_input({.name = "tokens"}, {1, token_count(options)}, example_tokens(options, text.config.vocab_size));
  const Value x = embed_tokens(builder.layers(), embedding_table(builder.layers()), tokens);
  return builder.finish({.name = "embeddings"}, x,
                        [](const std::string& tensor) { return tensor.starts_with("model.embed_tokens."); });
}

Method build_embedding_decoder(const checkpoint::Checkpoint& model, const DecoderOptions& given) {
  const DecoderOptions options = multimodal_options(given, model.config);
  const checkpoint::Checkpoint text = as_text_model(model);
  MethodBuilder builder(text, options.context);
  const Value table = embedding_table(builder.layers());
  const Constant example =
      Constant::derive(Take{0}, {*table.constant(), Constant(example_tokens(options, text.config.vocab_size))});
  const Value x =
      builder.add_input({.name = "embeddings"}, {1, token_count(options), text.config.hidden_size}, example.load());
  const Value start = builder.add_input({.name = "input_pos"}, {1}, Tensor::of(DType::i64, {1}, Ints{0}));
  const Value logits = decode_embeddings(builder.layers(), x, start, table, options.all_logits);
  Method method = builder.finish({.name = "logits"}, logits, std::not_fn(is_for_pictures));
  method.runner_constants = {{"get_max_seq_len", {options.chunk}},
                             {"get_max_context_len", {options.context}},
                             {"get_vocab_size", {text.config.vocab_size}}};
  if (!method.stop_tokens.empty()) method.runner_constants["get_eos_ids"] = method.stop_tokens;
  return method;
}

Family smolvlm_family(std::string_view model_type, checkpoint::ConfigReader read_config) {
  return {.model_type = model_type,
          .read_config = read_config,
          .methods = {{"vision_encoder", build_vision_encoder},
                      {"token_embedding", build_token_embedding},
                      {"text_decoder", build_embedding_decoder}}};
}

const RegisterFamily idefics3(smolvlm_family("idefics3", [](checkpoint::Settings& settings) {
  return read_smolvlm(settings, "Idefics3ForConditionalGeneration");
}));
const RegisterFamily smolvlm(smolvlm_family("smolvlm", [](checkpoint::Settings& settings) {
  return read_smolvlm(settings, "SmolVLMForConditionalGeneration");
}));

}  // namespace

}  // namespace ptec::inline models

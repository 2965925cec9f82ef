#include "models/blocks/siglip.h"

#include <cmath>

#include "formats/checkpoint/config_parts.h"
#include "ops/attention.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

constexpr int64_t largest_image_size = 4096;

// The patches do not overlap, so their convolution is a linear layer, which needs no calibration.
Value embed_patches(DecoderContext& context, const Siglip& tower, const std::string& module, Value pixels) {
  const int64_t side = tower.patches_per_side(), patch = tower.patch_size;
  context.enter(module, "aten.conv2d.default");
  pixels = slice(slice(pixels, 2, 0, side * patch), 3, 0, side * patch);
  const Value patches = permute(reshape(pixels, {tower.channels, side, patch, side, patch}), {1, 3, 0, 2, 4});
  const Value filter =
      context.graph.add(context.weights.get(module + ".weight", {tower.width, tower.channels, patch, patch}));
  const Value bias = context.graph.add(context.weights.get(module + ".bias", {tower.width}));
  return linear(reshape(patches, {1, side * side, tower.channels * patch * patch}), flatten(filter, 1), bias);
}

Value siglip_layer(DecoderContext& context, const Siglip& tower, const std::string& module, Value x) {
  const std::string attention = module + ".self_attn";
  Value y = layer_norm(context, module + ".layer_norm1", x, tower.epsilon);
  Values operands;
  for (const char* name : {".q_proj", ".k_proj", ".v_proj"})
    operands.push_back(split_heads(project(context, attention + name, y, tower.width, /*biased=*/true), tower.heads));
  context.enter(attention, "aten.scaled_dot_product_attention.default");
  y = merge_heads(add_op(Attention{1 / std::sqrt(static_cast<double>(operands[0].size(-1).value()))}, operands));
  x = add_residual(context, module, x, project(context, attention + ".out_proj", y, tower.width, /*biased=*/true));

  y = layer_norm(context, module + ".layer_norm2", x, tower.epsilon);
  y = project(context, module + ".mlp.fc1", y, tower.mlp_width, /*biased=*/true);
  context.enter(module + ".mlp.activation_fn", "aten.gelu.default");
  y = project(context, module + ".mlp.fc2", unary(Unary::gelu_tanh, y), tower.width, /*biased=*/true);
  return add_residual(context, module, x, y);
}

}  // namespace

Siglip Siglip::read(checkpoint::Settings& settings) {
  const Siglip tower{.width = settings.count("hidden_size"),
                     .mlp_width = settings.count("intermediate_size"),
                     .layers = settings.count("num_hidden_layers"),
                     .heads = settings.count("num_attention_heads"),
                     .channels = settings.count("num_channels", 3),
                     .image_size = settings.count("image_size"),
                     .patch_size = settings.count("patch_size"),
                     .epsilon = settings.number("layer_norm_eps", 1e-6)};
  require(tower.width % tower.heads == 0, "{} heads cannot share a width of {}", tower.heads, tower.width);
  require(tower.image_size <= largest_image_size && tower.patch_size <= tower.image_size && tower.channels <= 4,
          "a picture of {} pixels and {} channels cannot have patches of {}", tower.image_size, tower.channels,
          tower.patch_size);
  if (const std::string activation = settings.text("hidden_act", "gelu_pytorch_tanh");
      activation != "gelu_pytorch_tanh")
    throw checkpoint::unsupported(settings.path("hidden_act"), activation);
  return tower;
}

Value Siglip::encode(DecoderContext& context, const std::string& module, Value pixels, const Ints& positions) const {
  Value x = embed_patches(context, *this, module + ".embeddings.patch_embedding", pixels);
  const std::string table = module + ".embeddings.position_embedding";
  context.enter(table, "aten.embedding.default");
  const Value rows = context.graph.add(context.weights.get(table + ".weight", {std::ssize(positions), width}));
  x = x + take(rows, 0, constant(context.graph, positions));
  for (int64_t k = 0; k < layers; ++k)
    x = siglip_layer(context, *this, fmt::format("{}.encoder.layers.{}", module, k), x);
  return layer_norm(context, module + ".post_layernorm", x, epsilon);
}

}  // namespace ptec::inline models

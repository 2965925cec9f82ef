#include "models/seq2seq.h"

#include <algorithm>

#include "formats/checkpoint/config_parts.h"
#include "formats/samples/log_mel.h"
#include "models/blocks/seq2seq_blocks.h"
#include "ops/elementwise.h"
#include "ops/shape.h"

namespace ptec::inline models {
namespace {

// Only these two ops of a decoder spell out the number of its tokens, which is `symbol`.
Op at_one_token(const Node& node, const std::string& symbol) {
  const auto settled = [&](Shape shape) {
    for (Size& size : shape)
      if (std::ranges::count(size.symbols(), symbol, &Atom::text) > 0) size = size.evaluate({{symbol, 1}});
    return shape;
  };
  if (const auto* op = node.as<Reshape>()) return Reshape{settled(op->shape)};
  if (const auto* op = node.as<Expand>()) return Expand{settled(op->shape)};
  return node.op();
}

}  // namespace

Method with_log_mel(const Method& encoder) {
  const Ints features = fixed(encoder.graph->inputs()[0].shape());
  const int64_t longest = features[2] * sound::MelOptions().hop;
  Method method = encoder;
  method.graph = std::make_shared<Graph>();
  method.inputs = {Port{.name = "waveform"}};
  method.example_inputs = {Constant(example_noise({longest / 2}))};
  Graph& graph = *method.graph;
  const Value wave = graph.add_input({DType::f32, {Size::symbol("samples", 1, longest)}});
  const Value spectrogram = log_mel_spectrogram(wave, features[1], features[2]);
  graph.set_outputs(graph.splice(*encoder.graph, {cast(spectrogram, encoder.graph->inputs()[0].dtype())}));
  return method;
}

Method for_one_token(const Method& decode) {
  const Graph& general = *decode.graph;
  const Value tokens = general.inputs()[0], positions = general.inputs()[1], encoded = general.inputs()[2];
  Method method = decode;
  method.graph = std::make_shared<Graph>();
  method.inputs = {decode.inputs[0], decode.inputs[2], decode.inputs[1]};
  const Ints first{decode.runner_constants.at(seq2seq_constants::start)};
  method.example_inputs = {Constant(Tensor::of(DType::i64, {1, 1}, first)), decode.example_inputs[2],
                           Constant(Tensor::of(DType::i64, {1}, Ints{0}))};
  Graph& graph = *method.graph;
  Values copies(general.value_limit());
  copies[tokens.id()] = graph.add_input({DType::i64, {1, 1}});
  copies[encoded.id()] = graph.add_input(encoded.type());
  copies[positions.id()] = graph.add_input({DType::i64, {1}});
  for (const Node* node : general.nodes()) {
    Values inputs = node->inputs();
    for (Value& x : inputs) x = copies[x.id()];
    graph.set_origin(*node);
    const Node& copy = graph.add_node(at_one_token(*node, to_string(tokens.size(1))), inputs);
    for (size_t k = 0; k < copy.outputs().size(); ++k) copies[node->output(k).id()] = copy.output(k);
  }
  graph.set_outputs({copies[general.outputs()[0].id()]});
  ensure(graph.outputs()[0].type().is_static(), "a decoder for one token gives logits of fixed sizes");
  return method;
}

Seq2SeqActivation seq2seq_activation(const std::string& key, const std::string& name) {
  if (name == "relu") return relu;
  if (name == "gelu") return [](Value x) { return unary(Unary::gelu, x); };
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return [](Value x) { return unary(Unary::gelu_tanh, x); };
  if (name == "silu" || name == "swish") return [](Value x) { return unary(Unary::silu, x); };
  throw checkpoint::unsupported(key, name);
}

void ignore_other_keys(checkpoint::Settings& settings) {
  for (const auto& [key, value] : settings.unread())
    if (key != "quantization_config") settings.ignore(key);
}

std::map<std::string, Ints> seq2seq_runner_constants(const checkpoint::Checkpoint& checkpoint, int64_t start,
                                                     int64_t context) {
  if (!checkpoint.loras.empty())
    throw Error("ptec merges no adapter into a model with an encoder")
        .help("call peft's merge_and_unload(), and compile what that saves");
  const checkpoint::Config& config = checkpoint.config;
  start = checkpoint::Settings(checkpoint.generation_json).count(seq2seq_constants::start, start, /*least=*/0);
  require(start < config.vocab_size, "its decoder_start_token_id, {}, is not among its {} tokens", start,
          config.vocab_size);
  require(!config.stop_tokens.empty(), "it has no eos_token_id");
  return {{seq2seq_constants::start, {start}},
          {seq2seq_constants::end, {config.stop_tokens[0]}},
          {seq2seq_constants::context, {context}},
          {"get_eos_ids", config.stop_tokens},
          {"get_vocab_size", {config.vocab_size}}};
}

Value head_weight(DecoderWeights& weights, const std::string& name, Value table) {
  if (!weights.has(name)) return table;
  const Constant own = weights.get(name, fixed(table.shape()));
  return own.hash() == table.constant()->hash() ? table : table.graph().add(own);
}

Tensor example_noise(const Ints& sizes) {
  const Tensor x(DType::f32, sizes);
  uint64_t seed = 0;
  for (float& value : std::span(x.data<float>(), x.count())) {
    seed = mix_hash(seed, 1);
    value = static_cast<float>(seed >> 40) * 0x1p-23F - 1;
  }
  return x;
}

}  // namespace ptec::inline models

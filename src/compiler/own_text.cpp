#include "compiler/own_text.h"

#include <algorithm>

#include "base/process.h"
#include "base/threads.h"
#include "compiler/runner_metadata.h"
#include "engine/executor.h"
#include "ops/conv.h"
#include "ops/index.h"
#include "ops/quantize.h"
#include "quant/apply.h"
#include "quant/side_by_side.h"
#include "runtime/load.h"
#include "runtime/sampler.h"
#include "runtime/token_calls.h"

namespace ptec::inline compiler {
namespace {

// Many short texts teach more than a few long ones.
constexpr int64_t recorded_texts = 32, unseen_texts = 4, text_length = 128;

// In 8 bits a model writes twice as fast as in float, in a quarter of the memory, and its layers see nearly the same.
Body in_8_bits(const Graph& graph) {
  Assignment assignment;
  for (const Node* node : graph.nodes())
    if (is_layer(*node) && !node->as<Conv>() && !quantized_source(weight_of(*node)))
      assignment.layers[node->id()] = {.activations = node->as<Take>() ? Precision::real : Precision::dynamic,
                                       .weight_bits = 8};
  const EncodingRules rules{.role = [](const Node&) { return EncodingRules::real_only; }};
  const Statistics none;
  return Applier(graph, none, rules, RangeMethod::min_max, {}, /*is_language_model=*/false).apply(assignment);
}

struct TextOpenings {
  Ints plain;  // Such as a beginning-of-text token.
  std::vector<Ints> chats;
};

// Every other one is a chat. The rest get a token by chance, as a model that is left to itself starts all alike.
Ints opening_of(int64_t text, const TextOpenings& openings, const Decoder& decoder, int64_t length) {
  Ints tokens = openings.plain;
  if (text % 2 == 1 && !openings.chats.empty()) {
    tokens = openings.chats[text / 2 % openings.chats.size()];
  } else {
    // Vocabularies list their common pieces first.
    const uint64_t common = std::max<int64_t>(decoder.vocabulary / 4, std::min<int64_t>(decoder.vocabulary, 1000));
    tokens.push_back(static_cast<int64_t>(mix_hash(hash_bytes(bytes_of("opening")), text) % common));
  }
  std::erase_if(tokens, [&](int64_t token) { return token < 0 || token >= decoder.vocabulary; });
  // A long system message would leave no room. Its first token may be one that every text needs.
  if (const int64_t excess = std::ssize(tokens) - std::max<int64_t>(length / 2, 1); excess > 0)
    tokens.erase(tokens.begin() + 1, tokens.begin() + 1 + excess);
  if (tokens.empty()) tokens.push_back(0);
  return tokens;
}

class TextWriter {
 public:
  TextWriter(const Method& method, int64_t hessian_block)
      : decoder_(require_decoder(decoder_of(method))),
        batch_(side_by_side(*method.graph, recorded_texts + unseen_texts)),
        graph_(in_8_bits(*batch_.graph)),
        executor_(*graph_),
        recorder_(hessian_block) {}

  OwnText write(const TextOpenings& openings, const Samples::Progress& progress) {
    const int64_t length = std::min(text_length, decoder_.context), total = recorded_texts + unseen_texts;
    std::vector<Ints> texts;
    for (int64_t k = 0; k < total; ++k) {
      texts.push_back(opening_of(k, openings, decoder_, length));
      samplers_.emplace_back(Sampling{.temperature = 1, .seed = static_cast<uint64_t>(k)});
    }
    for (int64_t first = 0; first < total; first += batch_.copies) {
      Session session;
      for (int64_t position = 0; position < length; ++position) {
        allow_interrupt();
        step(texts, first, position, session);
        progress("writing calibration text", first * length + (position + 1) * batch_.copies, total * length);
      }
    }
    for (Ints& text : texts) text.resize(length);
    OwnText own{.texts = {texts.begin(), texts.begin() + recorded_texts},
                .unseen = {texts.begin() + recorded_texts, texts.end()},
                .has_chats = !openings.chats.empty()};
    std::map<const Node*, Channels> seen = recorder_.finish();
    for (const std::vector<const Node*>& readers : batch_.readers)
      for (const Node* layer : readers)
        if (auto entry = seen.extract(layer)) own.inputs[weight_of(*layer).constant()->hash()].add(entry.mapped());
    return own;
  }

 private:
  // Reads one token of each text from `first` on, and adds the next to those that have none.
  void step(std::vector<Ints>& texts, int64_t first, int64_t position, Session& session) {
    Tensors inputs{Tensor::of(DType::i64, {1}, Ints{position})};
    for (const Ints& text : std::span(texts).subspan(first, batch_.copies))
      inputs.push_back(Tensor::of(DType::i64, {1, 1}, Ints{text[position]}));
    ptec::bind(session, *graph_, inputs);
    const Tensors results = executor_.run(inputs, session);
    parallel_for(batch_.copies, decoder_.vocabulary > 4096 ? available_cpus() : 1, [&](size_t k) {
      Ints& text = texts[first + k];
      if (std::ssize(text) == position + 1) text.push_back(samplers_[first + k].pick(results[k].values<float>()));
    });
    const int64_t recorded = std::min(recorded_texts - first, batch_.copies);
    for (size_t k = 0; k < batch_.readers.size() && recorded > 0; ++k) {
      const Tensor& all = results[batch_.copies + k];
      const int64_t rows = all.size(0) / batch_.copies * recorded;
      if (rows > 0) recorder_.add(batch_.readers[k], all.view({rows, all.size(1)}, 0, all.strides()));
    }
  }

  Decoder decoder_;
  SideBySide batch_;
  Body graph_;
  Executor executor_;
  ChannelRecorder recorder_;
  std::vector<Sampler> samplers_;
};

}  // namespace

bool can_write_text(const Method& method) {
  const Values& inputs = method.graph->inputs();
  return decoder_of(method) && inputs.size() == 2 && inputs[0].size(1).lower() <= 1;
}

OwnText write_own_text(const Method& method, const std::string& path, int64_t hessian_block,
                       const CompileOptions& options, const Targets& targets) {
  Method writer = method;
  // Each of the texts has its own KV cache, so a checkpoint is built again with a short one.
  if (method.from_checkpoint) {
    LoadOptions load = options.load;
    load.context = std::min(text_length, require_decoder(decoder_of(method)).context);
    load.chunk = 1;
    load.shapes.clear();
    load.bounds.clear();
    writer = load_method(path, load);
    targets.pipeline().run(Stage::simplify, *writer.graph);
  }
  TextOpenings openings;
  if (const std::optional<checkpoint::PromptFormat> format = prompt_format_of(path))
    openings.plain = format->first_tokens;
  if (options.quantize.chat_openings) openings.chats = options.quantize.chat_openings();
  try {
    return TextWriter(writer, hessian_block).write(openings, options.progress);
  } catch (const Error& error) {
    throw Error(error).note("the model was writing its own calibration text, which --without {} leaves out",
                            self_calibration);
  }
}

void add_own_text(Statistics& statistics, const OwnText& own, const Graph& graph) {
  statistics.own_tokens = own.tokens();
  const std::vector<uint32_t> place = places(graph);
  for (const Node* layer : weighing_layers(graph)) {
    const auto recorded = own.inputs.find(weight_of(*layer).constant()->hash());
    if (recorded == own.inputs.end()) continue;
    Channels seen = recorded->second;
    // Saved statistics are known to be those of some samples by their extremes.
    if (statistics.channels.contains(place[layer->output().id()])) seen.low = seen.high = {};
    statistics.channels[place[layer->output().id()]].add(seen);
  }
}

}  // namespace ptec::inline compiler

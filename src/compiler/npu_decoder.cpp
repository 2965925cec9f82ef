#include "compiler/npu_decoder.h"

#include <algorithm>
#include <cstring>

#include "backends/legalize.h"
#include "base/process.h"
#include "compiler/lower.h"
#include "compiler/npu_decoder_graph.h"
#include "compiler/samples.h"
#include "engine/executor.h"
#include "formats/checkpoint/checkpoint.h"
#include "ir/interpret.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/index.h"
#include "passes/passes.h"
#include "quant/calibrate.h"
#include "runtime/load.h"
#include "runtime/token_calls.h"

namespace ptec::inline compiler {
namespace {

// Each token of a measured call has its logits held in memory.
constexpr int64_t longest_calibration_call = 32;
constexpr size_t measured_calls = 4;

void check_options(const Source& source, const std::vector<std::string>& sample_paths, const CompileOptions& options) {
  const auto refuse = [](const char* what, const char* remedy) {
    throw Error("for the NPU it becomes the methods prefill and decode, which {}", what).help("{}", remedy);
  };
  if (source.method != "forward") refuse("cannot have another name", "give the model without METHOD=");
  for (const ConstantMethod& constant : options.constants)
    if (std::ranges::count(NpuDecoder::names, constant.name) > 0) refuse("no constant can be called", "rename it");
  if (options.uint8_io || options.channels_last_io) refuse("have their own form of inputs", "leave --io out");
  if (options.verify) refuse("--verify cannot call", "leave it out; the summary says what quantizing costs");
  if (quantizes(options.quantize) && sample_paths.empty())
    throw Error("the ranges of its activations have to be learned from a text")
        .help("add --calibrate with a .npy file of tokens");
}

// Splits the ops that the NPU lacks, as prepare() does, so that their pieces are calibrated too. The backend judges
// fixed sizes only, so it is shown each node as that will be in a whole chunk.
void legalize_stack(Graph& stack, const Targets& targets, const Bindings& sizes) {
  const Backend& draft = *targets.chosen().draft;
  Backend sized = draft;
  sized.check = [&](const Node& node) {
    Graph alone;
    alone.set_origin(node);
    Values inputs = node.inputs();
    for (Value& x : inputs)
      x = x.constant() ? alone.add(*x.constant())
                       : alone.add_input(x.type().with(shape_of(evaluate(x.shape(), sizes))));
    draft.check(alone.add_node(at_sizes(node.op(), sizes), inputs));
  };
  legalize_for(stack, sized, targets.kernels());
}

// The stack's inputs as a host would give them, for each call that reads some texts.
class Calls {
 public:
  Calls(const SplitDecoder& split, const Decoder& decoder, const std::vector<std::string>& files)
      : split_(split), types_(types_of(split.stack.graph->inputs())) {
    for (const std::string& file : files) {
      const Arrays arrays = read_arrays(file);
      within(file, [&] {
        for (const Ints& text : texts_of(arrays)) {
          check_tokens(decoder, text);
          for (const auto& [first, count, position] :
               token_calls(std::ssize(text), decoder.context, std::min(decoder.chunk, longest_calibration_call)))
            calls_.push_back({Tensor::of(DType::i64, {1, count}, std::span(text).subspan(first, count)), position});
        }
      });
    }
    if (calls_.empty()) throw Error("the samples hold no tokens").help("calibrate on a few thousand");
  }

  // Runs the float model, for the keys and values that each call leaves to the later ones.
  void fill(const CompileOptions& options) {
    Graph graph;
    Values arguments;
    for (const Type& type : types_) arguments.push_back(graph.add_input(type));
    const Values results = graph.splice(*split_.stack.graph, arguments);
    graph.set_outputs({results.begin() + 1, results.end()});
    graph.erase_if_dead(results[0].producer());
    Executor executor(graph);
    for (size_t k = 0; k + 1 < size(); ++k) {
      allow_interrupt();
      Session session{sizes(k)};
      if (calls_[k + 1].position > 0)
        for (const Tensor& fresh : executor.run(inputs(k), session)) calls_[k].fresh.push_back(fresh.clone());
      options.progress("filling caches", k + 2, size());
    }
  }

  size_t size() const { return calls_.size(); }

  Tensors inputs(size_t k) const {
    const Call& call = calls_[k];
    Tensors all{call.tokens};
    for (size_t cache = 0; cache < split_.caches; ++cache) all.push_back(cache_before(k, cache));
    Session session{sizes(k)};
    const Tensors prepared = interpret(
        *split_.preamble,
        {Tensor::of(DType::i64, {1}, Ints{call.position}), Tensor::of(DType::i64, {1}, Ints{call.tokens.count()})},
        session);
    all.insert(all.end(), prepared.begin(), prepared.end());
    return all;
  }

 private:
  struct Call {
    Tensor tokens;
    int64_t position;
    Tensors fresh;
  };

  Bindings sizes(size_t k) const { return {{split_.length, calls_[k].tokens.count()}}; }

  Tensor cache_before(size_t k, size_t cache) const {
    const Tensor whole(types_[cache + 1].dtype, fixed(types_[cache + 1].shape));
    std::memset(whole.data(), 0, whole.bytes().size());
    const int width = byte_size(whole.dtype());
    const Ints strides = whole.strides();
    while (calls_[k].position > 0) {
      const Tensor& part = calls_[--k].fresh[cache];
      copy_strided(part.data(), part.strides(),
                   whole.data() + calls_[k].position * strides[position_axis(cache)] * width, strides, part.sizes(),
                   width);
    }
    return whole;
  }

  const SplitDecoder& split_;
  const Types types_;
  std::vector<Call> calls_;
};

QuantizationReport quantize_stack(SplitDecoder& split, const Decoder& decoder, Calibration calibration,
                                  const CompileOptions& options, const Targets& targets) {
  Calls calls(split, decoder, sample_files(calibration.sample_paths, options.load.samples));
  std::optional<Calls> unseen_calls;
  if (!calibration.evaluation_paths.empty())
    unseen_calls.emplace(split, decoder, sample_files(calibration.evaluation_paths, options.load.samples));
  legalize_stack(*split.stack.graph, targets, {{split.length, decoder.chunk}});
  const auto samples_of_calls = [&](Calls& each) {
    each.fill(options);
    return Samples{
        .count = each.size(), .load = [&each](size_t k) { return each.inputs(k); }, .measured = measured_calls};
  };
  const Samples samples = samples_of_calls(calls),
                evaluation = unseen_calls ? samples_of_calls(*unseen_calls) : Samples();
  calibration.samples = &samples;
  calibration.evaluation = &evaluation;
  // The other outputs are the caches.
  CompileOptions on_logits = options;
  if (on_logits.quantize.task.empty()) on_logits.quantize.task = "classification";
  QuantizationReport cost = quantize_method(split.stack, calibration, on_logits, targets);
  // One line for the worst of the caches says enough.
  const double worst = std::ranges::min(std::span(cost.outputs).subspan(1), {}, &QuantizationReport::Output::snr).snr;
  cost.outputs = {cost.outputs[0], {"caches", worst}};
  return cost;
}

std::vector<ConstantMethod> host_metadata(const Method& method, const Decoder& decoder, const Ints& stop_tokens) {
  const Values caches(method.graph->inputs().begin() + 3, method.graph->inputs().end());
  ConstantMethod scales{"get_cache_scales"}, zero_points{"get_cache_zero_points"};
  for (const Value cache : caches) {
    const Encoding* encoding = cache.type().encoding.get();
    scales.values.emplace_back(encoding ? double{encoding->scales[0]} : 1.0);
    zero_points.values.emplace_back(int64_t{encoding ? encoding->zero_points[0] : 0});
  }
  std::vector<ConstantMethod> all{{"get_max_context_len", {decoder.context}},
                                  {"get_max_seq_len", {decoder.chunk}},
                                  {"get_vocab_size", {decoder.vocabulary}},
                                  {"get_n_layers", {int64_t{std::ssize(caches) / 2}}},
                                  scales,
                                  zero_points};
  if (!stop_tokens.empty()) all.push_back({"get_eos_ids", {stop_tokens.begin(), stop_tokens.end()}});
  return all;
}

}  // namespace

bool suits_npu_decoder(const Method& method) {
  if (!decoder_of(method)) return false;
  const Size& n = method.graph->inputs()[0].size(1);
  const Atom* symbol = n.linear_symbol();
  return symbol && n == Size::symbol(symbol->text, symbol->lower, symbol->upper) && symbol->lower <= 1;
}

void require_npu_layers(const Method& method) {
  if (!method.from_checkpoint || !decoder_of(method)) return;
  for (const Node* node : method.graph->nodes()) {
    const char* what = node->as<If>()           ? "keeps a state besides the KV cache"
                       : node->as<Nonzero>()    ? "is one of a mixture of experts"
                       : node->as<DefineSize>() ? "softcaps its attention scores"
                                                : nullptr;
    if (what)
      throw Error("ptec cannot compile this model for the NPU, because {} {}", node->origin().module, what)
          .help("compile it for the CPU, with --backend xnnpack and a scheme such as 8da4w");
  }
}

Tensors first_call(const Method& method) {
  const Values& ports = method.graph->inputs();
  const int64_t count = ports[0].size(1).value();
  Ints tokens = range(0, count);
  for (int64_t& token : tokens) token %= 2;
  Tensors inputs{Tensor::of(DType::i64, {1, count}, tokens), Tensor::of(DType::i64, {1}, Ints{0}),
                 Tensor::of(DType::i64, {1}, Ints{count})};
  for (const Value cache : std::span(ports).subspan(inputs.size())) {
    const Tensor empty(cache.dtype(), fixed(cache.shape()));
    inputs.push_back(
        empty.assign(Ints(empty.count(), cache.type().encoding ? cache.type().encoding->zero_points[0] : 0)));
  }
  return inputs;
}

NpuDecoder make_npu_decoder(Method method, const Source& source, const Calibration& calibration,
                            const CompileOptions& options, const Targets& targets) {
  check_options(source, calibration.sample_paths, options);
  if (method.graph->inputs()[0].size(1).upper() == Size::unbounded)
    throw Error("there is no upper bound for the number of its tokens")
        .help("add --bound {}:1=N, where N is how many prefill is to take", method.inputs[0].name);
  // Which token is a chunk's last is known only when it runs.
  if (!decoder_of(method)->all_logits) {
    if (!checkpoint::is_checkpoint(source.path))
      throw Error("it gives only the last position's logits, and on the NPU that may be padding")
          .help("export it with the logits of every position");
    LoadOptions load = options.load;
    load.all_logits = true;
    method = load_method(source.path, load);
  }
  const Decoder decoder = *decoder_of(method);
  targets.pipeline().run(Stage::simplify, *method.graph);
  SplitDecoder split = split_decoder(method, decoder);
  NpuDecoder made;
  if (quantizes(options.quantize)) made.cost = quantize_stack(split, decoder, calibration, options, targets);
  for (const int64_t length : {decoder.chunk, int64_t{1}}) {
    Method& joined = made.methods.emplace_back(join_decoder(split, length, options.load.all_logits));
    prepare(joined, targets);
    targets.pipeline().run(Stage::prepare, *joined.graph);
  }
  made.constants = host_metadata(made.methods[0], decoder, method.stop_tokens);
  return made;
}

}  // namespace ptec::inline compiler

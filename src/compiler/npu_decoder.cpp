#include "compiler/npu_decoder.h"

#include <algorithm>

#include "backends/legalize.h"
#include "compiler/lower.h"
#include "compiler/npu_methods.h"
#include "compiler/npu_recipe.h"
#include "compiler/runner_metadata.h"
#include "ir/guards.h"
#include "ops/check.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "quant/npu/residual_rotation.h"
#include "runtime/hosted_decoder.h"
#include "runtime/load.h"

namespace ptec::inline compiler {
namespace {

// A checkpoint is built to take this many tokens at once, so that it reads each calibration text in one call.
constexpr int64_t calibration_chunk = 256;

void check_options(const Source& source, const CompileOptions& options) {
  const auto refuse = [](const char* what, const char* remedy) {
    throw Error("for the NPU it becomes the methods {}, which {}", join(hosted_methods, " and "), what)
        .help("{}", remedy);
  };
  if (source.method != "forward") refuse("cannot have another name", "give the model without METHOD=");
  for (const ConstantMethod& constant : options.constants)
    if (std::ranges::count(hosted_methods, constant.name) > 0) refuse("no constant can be called", "rename it");
  if (options.uint8_io || options.channels_last_io) refuse("have their own form of inputs", "leave --io out");
  if (options.verify) refuse("--verify cannot call", "leave it out, and use ptec perplexity on the program");
  const std::string& cache = options.quantize.kv_cache;
  if (!cache.empty() && (quantizes(options.quantize) ? !cache.starts_with('u') : cache != "f32"))
    refuse("have a KV cache of u8 or u16 if quantized, and otherwise of f32", "leave --kv-cache out");
}

// The runner takes a prompt only as far as one chunk before the end of the context.
int64_t prefill_length(const Method& method, const LoadOptions& load) {
  if (method.graph->inputs()[0].size(1).upper() == Size::unbounded)
    throw Error("there is no upper bound for the number of its tokens")
        .help("add --bound {}:1=N, where N is how many prefill is to take", method.inputs[0].name);
  const Decoder decoder = require_decoder(decoder_of(method));
  const bool is_default = method.from_checkpoint && load.chunk == 0;
  const int64_t length = is_default ? std::clamp<int64_t>(decoder.context / 4, 1, decoder.chunk) : decoder.chunk;
  if (length > decoder.context / 2)
    throw Error("on the NPU a prompt must end one chunk before the context does, and {} of {} leaves too little",
                length, decoder.context)
        .help("give {}{} or less", method.from_checkpoint ? "--chunk " : "--bound ", decoder.context / 2);
  return length;
}

// On the NPU a decoder has a method for a whole chunk, and one for a single token.
void require_npu_lengths(const Method& method, int64_t chunk) {
  const Atom& length = *method.graph->inputs()[0].size(1).linear_symbol();
  for (const int64_t tokens : {chunk, int64_t{1}}) try {
      check_guards(method, {{length.text, tokens}});
    } catch (const Error& error) {
      throw error.within(fmt::format("the NPU would call it with {}", counted(tokens, "token")))
          .help("choose another chunk with --bound, or add --drop-checks if the model is right at that length");
    }
}

bool erase_checks(Graph& graph) {
  std::vector<Node*> checks = graph.nodes();
  std::erase_if(checks, [](const Node* node) { return !is_check(*node); });
  for (Node* check : checks) graph.replace(*check, Values{});
  return !checks.empty();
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

// In fp16 the NPU would see no more of the table than this.
void halve_table(Graph& lookup) {
  Node& rows = lookup.outputs()[0].producer();
  if (!is_layer(rows)) return;
  lookup.insert_before(rows);
  lookup.set_origin(rows);
  const Value table = lookup.add(Constant::derive(Cast{DType::f16}, {*rows.input().constant()}));
  lookup.replace(rows, {cast(take(table, 0, rows.input(1)), DType::f32)});
}

// The runner asks only for the number of layers. The rest are for the app.
std::vector<ConstantMethod> host_metadata(const Method& method, const std::string& path, const SplitDecoder& split,
                                          int64_t chunk) {
  const Decoder decoder = require_decoder(decoder_of(method));
  std::vector<ConstantMethod> all{{"get_n_layers", {static_cast<int64_t>(split.caches / 2)}},
                                  {"get_max_context_len", {decoder.context}},
                                  {"get_max_seq_len", {chunk}},
                                  {"get_vocab_size", {decoder.vocabulary}}};
  if (!method.stop_tokens.empty())
    all.push_back({"get_eos_ids", {method.stop_tokens.begin(), method.stop_tokens.end()}});
  if (const auto format = prompt_format_of(path); format && format->first_tokens.size() == 1)
    all.push_back({"get_bos_id", {format->first_tokens[0]}});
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
  Session session;
  return hosted_inputs(types_of(ports), tokens, 0, session);
}

NpuDecoder make_npu_decoder(Method method, const Source& source, const Calibration& calibration,
                            const CompileOptions& options, const Targets& targets) {
  check_options(source, options);
  const int64_t chunk = prefill_length(method, options.load), context = require_decoder(decoder_of(method)).context;
  require_npu_lengths(method, chunk);
  if (method.from_checkpoint) {
    LoadOptions load = options.load;
    load.all_logits = true;
    load.chunk = std::max(chunk, std::min(calibration_chunk, context));
    method = load_method(source.path, load);
  }
  const Decoder decoder = require_decoder(decoder_of(method));
  if (!decoder.all_logits)
    throw Error("it gives only the last position's logits, and Qualcomm's runner wants them all")
        .help("export it with the logits of every position");
  const bool had_checks = erase_checks(*method.graph), quantized = quantizes(options.quantize);
  targets.pipeline().run(Stage::simplify, *method.graph);

  const auto uses = [&](std::string_view technique) {
    return quantized && std::ranges::count(options.quantize.without, technique) == 0;
  };
  OwnText own;
  if (uses(self_calibration) && can_write_text(method)) own = write_own_text(method, source.path, 0, options, targets);
  if (quantized && own.texts.empty() && calibration.sample_paths.empty())
    throw Error("the ranges of its activations have to be learned from a text").help("add --calibrate with one");
  const Value embeddings = token_embeddings(*method.graph);
  const bool lacks_rotation = uses("rotation") && !(embeddings && rotate_residual_stream(embeddings));

  SplitDecoder split = split_decoder(method, decoder);
  NpuDecoder made;
  if (quantized) {
    legalize_stack(*split.stack.graph, targets, split.sizes(chunk, context - chunk));
    made.cost = quantize_split(split, decoder, own, calibration, options, targets);
  } else {
    halve_table(*split.lookup);
  }
  if (lacks_rotation)
    made.cost.warnings.emplace_back(
        "its residual stream cannot be rotated, as more than linear layers and RMS norms ahead of them meet it, so "
        "huge "
        "channels may cost the others their precision; check it with ptec perplexity, or use fp16");
  if (had_checks)
    made.cost.warnings.emplace_back(
        "the model's assertions on data are left out, as a chunk's padding could fail them");
  for (const int64_t length : {chunk, int64_t{1}}) {
    Method& joined = made.methods.emplace_back(join_decoder(split, length, context));
    prepare(joined, targets);
    targets.pipeline().run(Stage::prepare, *joined.graph);
  }
  made.constants = host_metadata(method, source.path, split, chunk);
  return made;
}

}  // namespace ptec::inline compiler

#include "compiler/cpu_decoder.h"

#include <algorithm>

#include "compiler/runner_metadata.h"
#include "compiler/targets.h"
#include "models/seq2seq.h"
#include "passes/cached_attention.h"
#include "passes/kv_caches.h"
#include "runtime/decoder.h"

namespace ptec::inline compiler {
namespace {

// A decoder that takes embeddings has no port for tokens, but names its context for the multimodal runner.
bool is_language_model(const Method& method) {
  return !is_seq2seq(method) && (decoder_of(method) || method.runner_constants.contains("get_max_context_len"));
}

// The user's own come first, as in the program.
std::optional<int64_t> first_stop_token(const Method& method, const CompileOptions& options, int64_t vocabulary) {
  Ints tokens = method.stop_tokens;
  if (const auto given = std::ranges::find(options.constants, "get_eos_ids", &ConstantMethod::name);
      given != options.constants.end()) {
    tokens.clear();
    for (const auto& value : given->values)
      if (const auto* token = std::get_if<int64_t>(&value)) tokens.push_back(*token);
  }
  std::erase_if(tokens, [&](int64_t token) { return token < 0 || token >= vocabulary; });
  return tokens.empty() ? std::nullopt : std::optional(tokens[0]);
}

}  // namespace

void choose_kv_cache_type(Method& method, const CompileOptions& options, const Pipeline& pipeline) {
  const std::string& asked = options.quantize.kv_cache;
  if (!asked.empty() && asked != "f16" && asked != "f32")
    throw Error("on the CPU, a KV cache cannot be {}", asked).help("choose f16 or f32");
  if (asked.empty() && !quantizes(options.quantize)) return;
  if (!is_language_model(method)) return;
  Graph& graph = *method.graph;
  // The layout of shared buffers is settled.
  if (asked != "f32" && method.state_plan.shared.empty()) {
    pipeline.run(Stage::simplify, graph);
    halve_kv_caches(graph);
  }
  if (asked.empty()) return;
  const std::vector<CacheUpdate> caches = cache_updates(graph);
  const auto is_as_asked = [&](const CacheUpdate& cache) { return to_string(cache.updated().dtype()) == asked; };
  if (caches.empty() || !std::ranges::all_of(caches, is_as_asked))
    throw Error("its KV cache cannot be made {}", asked)
        .note("ptec narrows an f32 cache that only this method's attention reads, and widens none")
        .help("leave --kv-cache out, or convert the whole model with --dtype {}", asked);
}

TextRunnerFit fit_to_text_runner(Method& method, const std::string& path, const CompileOptions& options,
                                 const Targets& targets) {
  const Pipeline& pipeline = targets.pipeline();
  const std::optional<Decoder> decoder = decoder_of(method);
  if (!decoder || is_seq2seq(method) || (decoder->fixed_chunk && decoder->chunk != 1)) return {};
  Graph& graph = *method.graph;
  TextRunnerFit fit;
  TextRunnerReport report{.context = decoder->context};
  pipeline.run(Stage::simplify, graph);
  // With any other program, the runner counts the tokens itself.
  if (!decoder->fixed_chunk && decoder->chunk < decoder->context) {
    const std::optional<int64_t> stop = first_stop_token(method, options, decoder->vocabulary);
    report.fails_at_end = !stop || !stop_at_context_end(graph, decoder->context, *stop);
  }
  if (targets.capabilities().trims_attention() && trim_attention(graph)) pipeline.run(Stage::simplify, graph);
  // A host makes up too few tokens with earlier ones, which a ring may have lost.
  if (method.state_plan.shared.empty() && graph.inputs()[0].size(1).lower() <= 1)
    if (const Ints windows = keep_only_windows(graph); !windows.empty()) {
      fit.constants.push_back({"get_sliding_window", {std::ranges::max(windows)}});
      fit.windowed_layers = static_cast<int>(windows.size() / 2);
    }
  if (const std::optional<checkpoint::PromptFormat> format = prompt_format_of(path)) {
    report.num_bos = std::ssize(format->first_tokens);
    report.chat_template = format->chat_template;
    if (report.num_bos == 1) fit.constants.push_back({"get_bos_id", {format->first_tokens[0]}});
  }
  fit.report = report;
  return fit;
}

std::optional<MethodReport::KvCache> describe_kv_cache(const Method& method, int windowed_layers) {
  const std::vector<CacheUpdate> caches = cache_updates(*method.graph);
  if (!is_language_model(method) || caches.empty()) return std::nullopt;
  MethodReport::KvCache summary{.dtype = std::string(to_string(caches[0].updated().dtype())),
                                .windowed = windowed_layers};
  for (const CacheUpdate& cache : caches) summary.bytes += cache.updated().type().largest_bytes();
  return summary;
}

}  // namespace ptec::inline compiler

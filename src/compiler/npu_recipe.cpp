#include "compiler/npu_recipe.h"

#include <algorithm>
#include <cmath>

#include "compiler/npu_calls.h"
#include "compiler/npu_methods.h"
#include "compiler/samples.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "passes/work.h"
#include "quant/divergence.h"
#include "quant/noise_meter.h"
#include "quant/npu/model.h"
#include "quant/schemes.h"
#include "quant/snr.h"
#include "quant/stored_bytes.h"
#include "report/layers.h"
#include "runtime/token_calls.h"

namespace ptec::inline compiler {
namespace {

// With no size and no target, this share of a 4-bit model's weights get 8 bits. The first few gain most.
constexpr double share_raised = 1.0 / 6;
// What Qualcomm's compiler stores for each op of a method, besides weights.
constexpr double compiled_bytes_per_op = 2500;

std::vector<Ints> texts_in(const std::vector<std::string>& paths, const Decoder& decoder,
                           const CompileOptions& options) {
  std::vector<Ints> texts;
  for (const std::string& file : paths.empty() ? paths : sample_files(paths, options.load.samples)) {
    const Arrays arrays = read_arrays(file);
    within(file, [&] {
      for (const Ints& text : texts_of(arrays)) check_tokens(decoder, texts.emplace_back(text));
    });
  }
  return texts;
}

// As the CPU's schemes do it. Nothing if the stack has the tokens.
std::optional<QuantizationReport::Entry> quantize_table(Graph& lookup, int weight_bits) {
  Node& take = lookup.outputs()[0].producer();
  if (!is_layer(take) || quantized_source(take.input()) || weight_bits > 8) return std::nullopt;
  constexpr int64_t group = 32;
  const bool in_groups = weight_bits == 4 && take.input().size(1).value() % group == 0;
  const Precision precision = in_groups ? Precision{.weight_bits = 4, .group = group} : Precision{.weight_bits = 8};
  const Constant rounded = quantize_weights(take, {.precision = precision, .group_scales = GroupScales::bf16}).weight;
  lookup.insert_before(take);
  lookup.set_origin(take);
  lookup.replace(take.input().producer(), {lookup.add(rounded)});
  return QuantizationReport::Entry{layer_of(take.origin()), to_string(precision), take.origin().placement.reason, NAN};
}

// Gives 8 bits to the QDQ pair that ends in `x`.
void narrow(Value x, const Type& encoding) {
  Node& dequantize = x.producer();
  Graph& graph = x.graph();
  graph.insert_before(dequantize);
  graph.set_origin(dequantize);
  const Value source = dequantize.input().producer().input();
  graph.replace(dequantize, {add_op(Dequantize{}, {add_op(Quantize{encoding}, {source})})});
}

// A copy of the stack in which each cache, what is new in it, and the two joined have 8 bits. Null if they do not all
// have 16.
Body with_8_bit_caches(const SplitDecoder& split, float headroom) {
  const Types encodings = cache_encodings(split);
  if (encodings.empty() || encodings[0].dtype != DType::i16) return nullptr;
  Body stack = copy_of(*split.stack.graph);
  const auto next = [](Value x) { return x.uses().at(0).node->output(); };
  for (size_t k = 0; k < split.caches; ++k) {
    const Value joined = next(next(next(stack->inputs()[k + 1])));
    if (!joined.from<Concat>() || !next(joined).from<Quantize>()) return nullptr;
    const Encoding& wide = *encodings[k].encoding;
    // Without the room that 16 bits leave for larger values.
    const float step = wide.scales[0] / headroom;
    const Range range{static_cast<float>(wide.min - wide.zero_points[0]) * step,
                      static_cast<float>(wide.max - wide.zero_points[0]) * step};
    const Type encoding = activation_encoding(range, {8, wide.zero_points[0] == 0});
    for (const Value x : {next(next(joined)), joined.producer().input(0), joined.producer().input(1)})
      narrow(x, encoding);
  }
  return stack;
}

// What a change outside the quantizer's sight adds to the loss.
struct AddedLoss {
  AddedLoss(const std::vector<Tensors>& before, const std::vector<Tensors>& after) {
    for (size_t k = 0; k < before.size(); ++k) {
      for (size_t output = 0; output < before[k].size(); ++output)
        (output == 0 ? in_logits : in_caches).add(before[k][output], after[k][output]);
      divergence +=
          mean_divergence(to_log_probabilities(before[k][0].clone()), to_log_probabilities(after[k][0].clone())) /
          static_cast<double>(before.size());
    }
  }

  void count_in(QuantizationReport& cost) const {
    const auto add = [](double& snr, const Noise& more) {
      snr = -10 * std::log10(noise_share(snr) + noise_share(more.decibels()));
    };
    add(cost.outputs.at(0).snr, in_logits);
    add(cost.outputs.at(1).snr, in_caches);
  }

  Noise in_logits, in_caches;
  double divergence = 0;
};

std::vector<Tensors> first_results(const Graph& stack, const Samples& samples) {
  return run_samples(stack, samples, std::min(samples.count, samples.measured));
}

// 8 bits halve the cache, and are the NPU's own width for a product. They are taken if they add little beside what the
// weights lose. `wide` has the stack's first results.
void choose_cache_width(SplitDecoder& split, const Samples& samples, const std::vector<Tensors>& wide,
                        const QuantizeOptions& given, bool has_goal, QuantizationReport& cost) {
  const std::string& asked = given.kv_cache;
  const double most_divergence = scheme_precision(given.scheme).weight_bits == 4 ? 0.02 : 0.003;
  const bool may_narrow = asked == "u8" || (asked.empty() && !has_goal);
  const float headroom = given.ranges == "percentile" ? 1 : activation_headroom;
  if (const Body narrowed = may_narrow ? with_8_bit_caches(split, headroom) : nullptr) {
    const AddedLoss loss(wide, first_results(*narrowed, samples));
    cost.cache_divergence = loss.divergence;
    if (asked == "u8" || loss.divergence <= most_divergence) {
      split.stack.graph = narrowed;
      loss.count_in(cost);
    }
  }
  const Types encodings = cache_encodings(split);
  cost.cache_type = encodings.empty() ? "f32" : encodings[0].dtype == DType::i8 ? "u8" : "u16";
  if (!asked.empty() && asked != cost.cache_type)
    throw Error("its KV cache cannot be made {}: in this scheme it is {}", asked, cost.cache_type)
        .help("leave --kv-cache out");
}

}  // namespace

QuantizationReport quantize_split(SplitDecoder& split, const Decoder& decoder, const OwnText& own,
                                  Calibration calibration, const CompileOptions& options, const Targets& targets) {
  const QuantizeOptions& given = options.quantize;
  const auto samples_of_texts = [&](const std::vector<Ints>& texts) {
    return stack_samples(split, decoder, texts, options.progress);
  };
  std::vector<Ints> texts = texts_in(calibration.sample_paths, decoder, options);
  const size_t own_calls = own.texts.size() + own.unseen.size();
  for (const std::vector<Ints>* more : {&own.texts, &own.unseen}) texts.insert(texts.end(), more->begin(), more->end());
  const bool evaluates = !calibration.evaluation_paths.empty();
  const std::vector<Ints> judged = evaluates ? texts_in(calibration.evaluation_paths, decoder, options) : texts;
  const std::vector<Ints> first_judged(judged.begin(), judged.begin() + std::min<int64_t>(std::ssize(judged), 4));
  const Samples with_float_table = samples_of_texts(first_judged);
  const int weight_bits = scheme_precision(given.scheme).weight_bits;
  // What the table and the caches lose is counted only after a goal is met, so with one they lose next to nothing.
  const bool has_goal = given.min_snr > 0 || !given.targets.empty();
  const std::optional<QuantizationReport::Entry> table =
      quantize_table(*split.lookup, has_goal ? std::max(weight_bits, 8) : weight_bits);
  const Samples samples = samples_of_texts(texts), evaluation = evaluates ? samples_of_texts(judged) : samples;
  calibration.samples = &samples;
  calibration.evaluation = &evaluation;
  calibration.is_language_model = true;

  double weights = 0, ops = 0;
  for (const Node* node : split.stack.graph->nodes()) {
    if (is_layer(*node)) weights += element_count(weight_of(*node));
    if (!node->as<Constant>()) ++ops;
  }
  const EncodingRules& rules = *targets.chosen().encodings;
  calibration.other_bytes =
      stored_bytes(*split.lookup, rules) + stored_bytes(*split.preamble, rules) + 2 * ops * compiled_bytes_per_op;
  if (!options.npu.share_weights && !given.max_size.empty()) {
    calibration.other_bytes += weights * weight_bits / 8;
    calibration.thrift /= 2;
  }
  if (weight_bits == 4 && given.max_size.empty() && !given.min_snr && given.targets.empty())
    calibration.spare_bytes = weights * share_raised / 2;

  // The other outputs are the caches.
  CompileOptions on_logits = options;
  if (on_logits.quantize.task.empty()) on_logits.quantize.task = "classification";
  QuantizationReport cost = quantize_method(split.stack, calibration, on_logits, targets);
  // One line for the worst of the caches says enough.
  const double worst = std::ranges::min(std::span(cost.outputs).subspan(1), {}, &QuantizationReport::Output::snr).snr;
  cost.outputs = {cost.outputs[0], {"caches", worst}};
  if (table) cost.layers.insert(cost.layers.begin(), *table);
  if (own_calls > 0) {
    cost.own_tokens = own.tokens();
    cost.own_chats = own.has_chats;
    cost.calibration_samples = texts.size() - own_calls;
  }
  const Samples compared = subset(evaluation, range(0, static_cast<int64_t>(with_float_table.count)));
  const std::vector<Tensors> results = first_results(*split.stack.graph, compared);
  if (table) AddedLoss(first_results(*split.stack.graph, with_float_table), results).count_in(cost);
  choose_cache_width(split, compared, results, given, has_goal, cost);
  return cost;
}

}  // namespace ptec::inline compiler

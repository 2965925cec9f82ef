#include "compiler/quantize_seq2seq.h"

#include <algorithm>

#include "compiler/clips.h"
#include "compiler/samples.h"
#include "models/seq2seq.h"
#include "ops/matmul.h"
#include "quant/held_out.h"
#include "quant/schemes.h"
#include "runtime/load.h"

namespace ptec::inline compiler {
namespace {

// The encoder's output for each is held in memory.
constexpr int64_t most_calibration_clips = 256;
// Words depend on both methods, so a target for them is reached by asking each for ever more, in dB.
constexpr double snr_steps[] = {20, 25, 30, 35, 40, 50, 200};
constexpr const char* words_figure = "words";

std::vector<std::string> paths_of(const std::vector<Source>& samples) {
  std::vector<std::string> paths;
  for (const Source& source : samples) paths.push_back(source.path);
  return paths;
}

bool has_layer_matching(const Method& method, const std::string& pattern) {
  return std::ranges::any_of(method.graph->nodes(), [&](const Node* node) {
    return (node->as<Linear>() || is_layer(*node)) && matches_module(pattern, node->origin().module);
  });
}

Samples spread_evenly(const Samples& samples, int64_t most) {
  const auto count = static_cast<int64_t>(samples.count);
  Ints indices = range(0, std::min(count, most));
  for (int64_t& index : indices) index = index * count / std::min(count, most);
  return subset(samples, indices);
}

// Puts it ahead of the decoder's own figures. Returns the share of words that are as float's.
double add_words(QuantizationReport& cost, const std::vector<std::pair<std::string, Tally>>& clips) {
  const auto share = [](const Tally& tally) { return 1 - (tally.count - tally.sum) / std::max(tally.count, 1.0); };
  Tally all;
  for (const auto& [name, tally] : clips) all = {all.sum + tally.sum, all.count + tally.count};
  cost.task_figures.insert(cost.task_figures.begin(), {words_figure, "", share(all), static_cast<uint64_t>(all.count)});
  for (QuantizationReport::Sample& sample : cost.worst_samples) {
    const auto clip = std::ranges::find(clips, sample.name, [](const auto& each) { return each.first; });
    sample.task.insert(sample.task.begin(), share(clip->second));
  }
  std::ranges::stable_sort(cost.worst_samples, {}, &QuantizationReport::Sample::task);
  return share(all);
}

class Seq2SeqQuantizer {
 public:
  Seq2SeqQuantizer(const std::string& path, const CompileOptions& options, const Targets& targets, Measuring measuring,
                   double thrift)
      : options_(options),
        targets_(targets),
        calibration_{.model_path = path,
                     .sample_paths = paths_of(options.quantize.samples),
                     .evaluation_paths = paths_of(options.quantize.evaluation),
                     .measuring = measuring,
                     .thrift = thrift},
        encoder_(load("encoder")),
        decoder_(load(takes_speech(encoder_) ? "decode" : "text_decoder")) {}

  QuantizedMethods run() {
    const QuantizeOptions& given = options_.quantize;
    if (!given.statistics.empty() || !given.save_statistics.empty())
      throw Error("a file of statistics is for one method, and it has several").help("leave that flag out");
    const bool has_samples = !given.samples.empty() || !given.evaluation.empty();
    if (has_samples && !takes_speech(encoder_))
      throw Error("ptec can neither calibrate nor evaluate T5")
          .help("leave --calibrate and --evaluate out; int8 and 8da4w need no samples");
    if (!has_samples && given.targets.contains(words_figure))
      throw Error("a target for words needs clips to transcribe").help("add --calibrate with a folder of them");
    if (has_samples) read_clips();
    QuantizedMethods methods = quantize_both(given.min_snr);
    if (const auto target = given.targets.find(words_figure); target != given.targets.end())
      reach_words(methods, target->second);
    if (!takes_speech(encoder_)) return methods;
    // The figures are shown once, beside the runner's two methods.
    const auto without_figures = [](QuantizationReport cost) {
      cost.task_figures.clear();
      cost.worst_samples.clear();
      cost.warnings.clear();
      return cost;
    };
    QuantizedMethod &encoder = methods.at("encoder"), &decoder = methods.at("text_decoder");
    methods["encode"] = {with_log_mel(encoder.method), without_figures(encoder.cost)};
    methods["decode"] = {decoder.method, without_figures(decoder.cost)};
    decoder.method = for_one_token(decoder.method);
    return methods;
  }

 private:
  Method load(const std::string& name) const {
    return load_methods({Source{calibration_.model_path, name}}, options_.load, targets_.pipeline()).front();
  }

  void read_clips() {
    using Basis = QuantizationReport::Basis;
    if (options_.quantize.task != "none") words_.emplace(calibration_.model_path);
    WhisperRunner exact = whisper_runner(encoder_, decoder_);
    const auto features = [&](const std::vector<std::string>& paths) {
      Samples samples = samples_of(encoder_, paths, false, Nans::refused, options_.load.samples);
      samples.progress = options_.progress;
      return samples;
    };
    const auto keep = [&](std::optional<Clips>& clips, const Samples& samples) {
      if (std::cmp_greater(samples.count, most_calibration_clips))
        options_.load.samples.say(fmt::format("of {} clips, {} are used", samples.count, most_calibration_clips),
                                  false);
      clips.emplace(spread_evenly(samples, most_calibration_clips), exact, decoder_.graph->inputs()[0].size(1).upper());
    };
    if (!calibration_.evaluation_paths.empty()) {
      keep(judged_, features(calibration_.evaluation_paths));
      if (!calibration_.sample_paths.empty()) keep(fitted_, features(calibration_.sample_paths));
      return;
    }
    const Samples all = features(calibration_.sample_paths);
    const std::optional<SampleSplit> split = split_samples(*encoder_.graph, all);
    keep(fitted_, split ? split->fitted : all);
    keep(judged_, split ? split->held_out.calls : all);
    calibration_.evaluation_paths = calibration_.sample_paths;
    basis_ = split ? Basis::held_back : Basis::fitted;
  }

  // The encoder gets the patterns that are for it, and its own figure. The decoder gets, or refuses, all else.
  CompileOptions options_for(bool is_encoder, std::optional<double> min_snr) const {
    CompileOptions own = options_;
    QuantizeOptions& quantize = own.quantize;
    quantize.min_snr = min_snr;
    std::erase_if(quantize.layer_schemes, [&](const auto& layer) {
      const bool in_encoder = has_layer_matching(encoder_, layer.first);
      return is_encoder ? !in_encoder : in_encoder && !has_layer_matching(decoder_, layer.first);
    });
    std::erase_if(quantize.targets, [&](const auto& target) {
      return target.first == words_figure ? words_.has_value() : (target.first == "cosine") != is_encoder;
    });
    if (is_encoder) quantize.metrics.clear();
    if (is_encoder && quantize.task != "none") quantize.task.clear();
    return own;
  }

  QuantizedMethod quantize_one(bool is_encoder, std::optional<double> min_snr) const {
    Calibration calibration = calibration_;
    if (fitted_) calibration.samples = is_encoder ? &fitted_->for_encoder : &fitted_->for_decoder;
    if (judged_) calibration.evaluation = is_encoder ? &judged_->for_encoder : &judged_->for_decoder;
    QuantizedMethod result{is_encoder ? encoder_ : decoder_};
    result.cost = quantize_method(result.method, calibration, options_for(is_encoder, min_snr), targets_);
    if (basis_) result.cost.basis = *basis_;
    return result;
  }

  QuantizedMethods quantize_both(std::optional<double> min_snr) {
    const QuantizedMethod encoder = quantize_one(true, min_snr);
    QuantizedMethod decoder = quantize_one(false, min_snr);
    if (words_ && judged_) {
      WhisperRunner quantized = whisper_runner(encoder.method, decoder.method);
      same_words_ = add_words(decoder.cost, judged_->agreement(quantized, *words_));
    }
    return {{"encoder", encoder}, {"text_decoder", decoder}};
  }

  void reach_words(QuantizedMethods& methods, double least) {
    const std::string purpose = fmt::format("to reach {}={}", words_figure, least);
    if (least > 1) throw Error("no model can reach {}={}", words_figure, least).help("give a share, such as 0.95");
    if (methods.at("text_decoder").cost.task_figures.front().answers == 0)
      throw Error("the float model hears no words in the clips that it is judged on").help("give clips with speech");
    for (const double snr : snr_steps) {
      if (same_words_ >= least) return;
      if (snr <= options_.quantize.min_snr.value_or(0)) continue;
      methods = quantize_both(snr);
      for (auto& [name, each] : methods) each.cost.raised_for = purpose;
    }
    if (same_words_ < least)
      methods.at("text_decoder").cost.warnings.push_back("no mix of precisions was enough " + purpose);
  }

  const CompileOptions& options_;
  const Targets& targets_;
  Calibration calibration_;
  Method encoder_, decoder_;
  std::optional<Clips> fitted_, judged_;
  std::optional<QuantizationReport::Basis> basis_;  // If the clips to judge by were taken from those for calibration.
  std::optional<checkpoint::Words> words_;
  double same_words_ = 0;  // As last measured.
};

}  // namespace

QuantizedMethods quantize_seq2seq(const std::string& path, const CompileOptions& options, const Targets& targets,
                                  Measuring measuring, double thrift) {
  return Seq2SeqQuantizer(path, options, targets, measuring, thrift).run();
}

}  // namespace ptec::inline compiler

#include "api/option_table.h"

#include <algorithm>

#include "formats/samples/preprocessor.h"
#include "formats/samples/sound.h"

namespace ptec::inline api {
namespace {

using Needs = Option::Needs;
using Integer = Option::Integer;

OptionGroup checkpoint_group(LoadOptions& options) {
  return {"Reading a checkpoint",
          {
              {.keyword = "context",
               .flag = "--context",
               .value = "N",
               .about = "How many tokens the KV cache holds; the default is 2048, or the model's limit",
               .field = Integer{&options.context, 1}},
              {.keyword = "chunk",
               .flag = "--chunk",
               .value = "N",
               .about = "The most tokens in one call; the default is 128",
               .field = Integer{&options.chunk, 1}},
              {.keyword = "all_logits",
               .flag = "--all-logits",
               .about = "Give logits for every token of a call, not just the last",
               .field = &options.all_logits},
              {.keyword = "ignore_unknown_keys",
               .flag = "--ignore-unknown-keys",
               .about = "Go on if config.json has keys that ptec does not know",
               .field = &options.ignore_unknown_keys},
          }};
}

OptionGroup export_group(LoadOptions& options) {
  return {"Reading an export",
          {
              {.keyword = "dtype",
               .flag = "--dtype",
               .value = "DTYPE",
               .about = "Convert the model's floats; f16-inside leaves its inputs and outputs as f32",
               .field = &options.dtype,
               .choices = {"f16", "f32", "f16-inside"}},
              {.keyword = "custom_ops",
               .flag = "--custom-op",
               .value = "SPACE::NAME|SCHEMA",
               .about = "Pass an op through to your app's kernel; its out variant's schema adds defaults",
               .field = &options.custom_ops},
              {.keyword = "drop_checks",
               .flag = "--drop-checks",
               .about = "Leave out the export's guards on sizes and assertions on data",
               .field = &options.drop_checks},
              {.keyword = "bounds",
               .flag = "--bound",
               .value = "[INPUT:AXIS=]N",
               .about = "An upper bound for a dynamic axis; a number alone bounds all that have none",
               .field = &options.bounds},
              {.keyword = "shapes",
               .flag = "--shape",
               .value = "[INPUT=]1,3,224,224",
               .about = "Fix a dynamic input to one size; to compile, give several for a method at each",
               .field = &options.shapes},
          }};
}

OptionGroup stored_program_group(LoadOptions& options) {
  return {"Reading a program",
          {
              {.keyword = "method",
               .flag = "--method",
               .value = "NAME",
               .about = "The default is forward, or else the first method that takes inputs",
               .field = &options.method},
              {.keyword = "weights",
               .flag = "--weights",
               .value = "FILE.ptd",
               .about = "Its weights, if they are apart; the default is the same name beside it",
               .field = &options.weights},
              {.keyword = "qnn_libs",
               .flag = "--qnn-libs",
               .value = "DIR",
               .about = "Qualcomm's libraries; the default is QNN_SDK_ROOT, then an installed wheel",
               .field = &options.qnn_libraries},
              {.keyword = "qnn_any_version",
               .flag = "--qnn-any-version",
               .about = "Accept a release of the libraries that ptec was not tested with",
               .field = &options.qnn_any_version},
          }};
}

std::vector<std::string> choices_of(std::span<const std::string_view> names) { return {names.begin(), names.end()}; }

OptionGroup sample_group(SampleOptions& options) {
  return {"Reading pictures and sound",
          {
              {.keyword = "preprocessor",
               .flag = "--preprocessor",
               .value = "FILE|NAME|none",
               .about = "A preprocessor_config.json, or a hub name; the default is beside the model or the samples",
               .field = &options.preprocessor},
              {.keyword = "resize",
               .flag = "--resize",
               .value = "EDGE|HxW",
               .about = "Scale a picture to this shorter edge or size, and then keep its centre",
               .field = &options.resize},
              {.keyword = "crop",
               .flag = "--crop",
               .value = "EDGE|HxW",
               .about = "How much of the centre to keep, if the model takes any size",
               .field = &options.crop},
              {.keyword = "fit",
               .flag = "--fit",
               .value = "HOW",
               .about = "How a picture gets the model's shape; the default is to stretch it, or with a mask to pad it",
               .field = &options.fit,
               .choices = choices_of(picture::fit_names)},
              {.keyword = "resample",
               .flag = "--resample",
               .value = "FILTER",
               .about = "How a picture is scaled; the default is bilinear",
               .field = &options.resample,
               .choices = choices_of(picture::filter_names)},
              {.keyword = "mean",
               .flag = "--mean",
               .value = "R,G,B",
               .about = "What to subtract from pixels that go from 0 to 1",
               .field = &options.mean},
              {.keyword = "std",
               .flag = "--std",
               .value = "R,G,B",
               .about = "What to divide them by then",
               .field = &options.deviation},
              {.keyword = "sample_rate",
               .flag = "--sample-rate",
               .value = "HZ",
               .about = "The rate at which the model takes sound",
               .field = Integer{&options.sample_rate, sound::lowest_rate, sound::highest_rate}},
              {.keyword = "sound_features",
               .flag = "--sound-features",
               .value = "KIND",
               .about = "What the model takes of a recording; the default is its wave",
               .field = &options.sound_features,
               .choices = choices_of(preprocessor::feature_names)},
          }};
}

OptionGroup program_group(CompileOptions& options) {
  return {"Options",
          {
              {.keyword = "backend",
               .flag = "--backend",
               .value = "NAME",
               .about = "What runs the model; the default is xnnpack, unless the scheme is another's",
               .field = &options.backend,
               .choices = backend_names()},
              {.keyword = "require_full",
               .flag = "--require-full",
               .about = "Refuse the model unless all of it goes to the backend",
               .field = &options.require_full},
              {.keyword = "verify",
               .flag = "--verify",
               .about = "Run the program beside the export, and write it only if they agree",
               .field = &options.verify},
              {.keyword = "report",
               .flag = "--report",
               .value = "FILE.html|.json",
               .about = "Write what was done, in full, as a page or as data",
               .field = &options.report},
              {.keyword = "profile",
               .flag = "--profile",
               .about = "Time the program's layers on ptec's engine, for the report",
               .field = &options.profile},
              {.keyword = "list_ops",
               .about = "List every op, from which the HTML report draws the model; the default is to",
               .field = &options.list_ops},
              {.keyword = "runtime",
               .flag = "--runtime",
               .value = "RELEASE",
               .about = "The oldest ExecuTorch that must run it",
               .field = &options.runtime,
               .choices = runtime_names()},
              {.keyword = "cpu",
               .flag = "--cpu",
               .value = "KIND",
               .about = "What to choose the forms of layers for; the default is arm, and a program runs on either",
               .field = &options.cpu,
               .choices = {"arm", "x86"}},
              {.keyword = "weight_budget",
               .flag = "--weight-budget",
               .value = "PERCENT",
               .about = "How much larger quicker forms of convolutions may make the weights; usually 18",
               .field = Integer{&options.weight_budget, 0}},
              {.keyword = "weights",
               .flag = "--weights",
               .value = "FILE.ptd",
               .about = "Keep the weights in a file of their own",
               .field = &options.weights},
              {.keyword = "constants",
               .flag = "--constant",
               .value = "METHOD=VALUE,...",
               .about = "Add a method that returns these numbers, flags or text",
               .field = &options.constants},
              {.keyword = "state",
               .flag = "--state",
               .value = "KIND",
               .about = "Whether a buffer that one method writes and another reads is one, or a copy in each",
               .field = &options.state,
               .choices = {"shared", "separate"}},
              {.keyword = "uint8_io",
               .flag = "--io",
               .value = "uint8",
               .about = "Pass quantized inputs and outputs as bytes",
               .field = &options.uint8_io},
              {.keyword = "channels_last_io",
               .flag = "--io",
               .value = "channels-last",
               .about = "Pass those of rank 4 with their channels last",
               .field = &options.channels_last_io},
              {.keyword = "rgb_io",
               .flag = "--io",
               .value = "rgb",
               .about = "Pass a picture as RGB bytes, channels last, with its mean and deviation folded in",
               .field = &options.rgb_io},
              {.keyword = "bicubic_as_bilinear",
               .flag = "--bicubic-as-bilinear",
               .about = "Resize more quickly, with other results",
               .field = &options.bicubic_as_bilinear},
          }};
}

OptionGroup npu_group(NpuOptions& options) {
  return {"Qualcomm's NPU",
          {
              {.keyword = "soc",
               .flag = "--soc",
               .value = "NAME",
               .about = "The chip, from ptec socs; the default is SM8650",
               .field = &options.soc,
               .needs = Needs::npu},
              {.keyword = "keep_cpu",
               .flag = "--keep-cpu",
               .value = "PATTERN",
               .about = "Keep these modules or ops off the NPU; * is any text",
               .field = &options.keep_cpu,
               .needs = Needs::npu},
              {.keyword = "check",
               .flag = "--check",
               .about = "Run it on the emulator, and move what that gets wrong; the default is to if it takes under "
                        "half a minute",
               .field = &options.check,
               .needs = Needs::npu},
              {.keyword = "performance",
               .flag = "--performance",
               .value = "MODE",
               .about = "How the runtime clocks the NPU",
               .field = &options.performance_mode,
               .choices = performance_modes(),
               .needs = Needs::npu},
              {.keyword = "optimization",
               .flag = "--optimization",
               .value = "1|2|3",
               .about = "How hard Qualcomm's compiler tries; the default is 3",
               .field = Integer{&options.optimization, 1, 3},
               .needs = Needs::npu},
              {.keyword = "qnn_libs",
               .flag = "--qnn-libs",
               .value = "DIR",
               .about = "Qualcomm's libraries; the default is QNN_SDK_ROOT, then an installed wheel",
               .field = &options.libraries},
              {.keyword = "share_weights",
               .flag = "--no-weight-sharing",
               .about = "Methods share their weights by default; the emulator needs each to have its own",
               .field = &options.share_weights},
              {.keyword = "context_limit",
               .flag = "--context-limit",
               .value = "BYTES",
               .about = "The largest QNN context that the device loads; the default is 4 GB",
               .field = Integer{&options.context_limit, 1}},
              {.keyword = "qnn_any_version",
               .flag = "--qnn-any-version",
               .about = "Accept a release of the libraries that ptec was not tested with",
               .field = &options.any_version},
          }};
}

OptionGroup debug_group(DebugOptions& options) {
  return {"Debugging",
          {
              {.keyword = "dump_after",
               .flag = "--dump-after",
               .value = "PASS",
               .about = "Print the graph after a pass, or after all",
               .field = &options.dump},
              {.keyword = "skip_passes",
               .flag = "--skip-pass",
               .value = "PASS",
               .about = "Leave an optimization out",
               .field = &options.skip},
              {.keyword = "time_passes",
               .flag = "--time-passes",
               .about = "Print how long each pass takes",
               .field = &options.time},
              {.keyword = "verify_passes",
               .flag = "--verify-passes",
               .about = "Check the graph after every pass",
               .field = &options.verify_each},
          }};
}

// Options are applied in the table's order, so keep_float wins over layers.
OptionGroup quantize_group(QuantizeOptions& options) {
  const QuantizeChoices choices = quantize_choices();
  return {"Quantization",
          {
              {.keyword = "quantize",
               .flag = "--quantize",
               .value = "SCHEME",
               .about = "Quantize a float model",
               .field = &options.scheme,
               .choices = choices.schemes},
              {.keyword = "calibrate",
               .flag = "--calibrate",
               .value = "[METHOD=]SAMPLES",
               .about = "Sample inputs: arrays, pictures or sound, or folders of them; for a text model, texts too",
               .field = &options.samples,
               .needs = Needs::scheme},
              {.keyword = "kv_cache",
               .flag = "--kv-cache",
               .value = "DTYPE",
               .about = "How a language model stores keys and values; the default is f16 with a scheme, or as measured "
                        "for the NPU",
               .field = &options.kv_cache,
               .choices = {"f16", "f32", "u8", "u16"}},
              {.keyword = "group_size",
               .flag = "--group-size",
               .value = "N",
               .about = "How many 4-bit weights share a scale; the default is 32",
               .field = Integer{&options.group_size, 1},
               .needs = Needs::scheme},
              {.keyword = "layers",
               .flag = "--layer",
               .value = "PATTERN=SCHEME",
               .about = "Give these modules another scheme; the last match counts",
               .field = &options.layer_schemes,
               .needs = Needs::scheme},
              {.keyword = "keep_float",
               .flag = "--keep-float",
               .value = "PATTERN",
               .about = "Leave these modules in float; * is any text",
               .field = Option::FloatLayers{&options.layer_schemes},
               .needs = Needs::scheme},
              {.keyword = "min_snr",
               .flag = "--min-snr",
               .value = "DB",
               .about = "Raise layers in precision until every output has this signal-to-noise ratio",
               .field = &options.min_snr,
               .needs = Needs::scheme},
              {.keyword = "max_size",
               .flag = "--max-size",
               .value = "SIZE",
               .about = "Raise the layers that gain most in precision, until the program has this size, such as 106MB",
               .field = &options.max_size,
               .needs = Needs::scheme},
              {.keyword = "ranges",
               .flag = "--ranges",
               .value = "METHOD",
               .about = "How activations' ranges are chosen; the default is least-error",
               .field = &options.ranges,
               .choices = choices.ranges,
               .needs = Needs::scheme},
              {.keyword = "without",
               .flag = "--without",
               .value = "TECHNIQUE",
               .about = "Leave a technique out",
               .field = &options.without,
               .choices = choices.techniques,
               .needs = Needs::scheme},
              {.keyword = "statistics",
               .flag = "--statistics",
               .value = "FILE",
               .about = "Use saved statistics in place of calibrating; samples then only measure the cost",
               .field = &options.statistics,
               .needs = Needs::scheme},
          }};
}

OptionGroup evaluation_group(QuantizeOptions& options) {
  const QuantizeChoices choices = quantize_choices();
  return {
      "Judging a quantized model",
      {
          {.keyword = "evaluate",
           .flag = "--evaluate",
           .value = "[METHOD=]SAMPLES",
           .about = "Inputs to measure the cost on; the default is to hold back a quarter of the samples",
           .field = &options.evaluation,
           .needs = Needs::scheme},
          {.keyword = "task",
           .flag = "--task",
           .value = "KIND",
           .about = "What the outputs mean, for the task figures; the default goes by their names and sizes",
           .field = &options.task,
           .choices = choices.tasks,
           .needs = Needs::scheme},
          {.keyword = "score_threshold",
           .flag = "--score-threshold",
           .value = "SCORE",
           .about = "The least score of a detection that counts; the default is 0.5, or 0 after the model's own NMS",
           .field = &options.score_threshold,
           .needs = Needs::scheme},
          {.keyword = "targets",
           .flag = "--target",
           .value = "FIGURE=LEAST",
           .about = "Raise layers in precision until a task figure reaches this, as in top1=0.98",
           .field = &options.targets,
           .needs = Needs::scheme},
          {.keyword = "compare",
           .flag = "--compare",
           .value = "SCHEME",
           .about = "Set another scheme beside this one, by size and accuracy",
           .field = &options.compare,
           .choices = choices.schemes,
           .needs = Needs::scheme},
      }};
}

}  // namespace

OptionTable load_options(LoadOptions& options) {
  return {checkpoint_group(options), export_group(options), stored_program_group(options)};
}

OptionTable runtime_options(LoadOptions& options) {
  return {{"Options",
           {
               {.keyword = "on",
                .flag = "--on",
                .value = "RUNTIME",
                .about = "What runs a program: ptec's engine, the default, or your Python's ExecuTorch",
                .field = &options.on,
                .choices = {"ptec", "executorch"}},
           }}};
}

OptionTable sample_options(SampleOptions& options) { return {sample_group(options)}; }

OptionTable quantize_options(QuantizeOptions& options) { return {quantize_group(options)}; }

OptionTable compile_options(CompileOptions& options) {
  OptionGroup quantizing = quantize_group(options.quantize);
  quantizing.options.push_back({.keyword = "save_statistics",
                                .flag = "--save-statistics",
                                .value = "FILE",
                                .about = "Keep what calibration learned",
                                .field = &options.quantize.save_statistics,
                                .needs = Needs::scheme});
  return {program_group(options),
          checkpoint_group(options.load),
          export_group(options.load),
          quantizing,
          evaluation_group(options.quantize),
          sample_group(options.load.samples),
          npu_group(options.npu),
          debug_group(options.debug)};
}

void complete(CompileOptions& options, const std::vector<std::string_view>& given) {
  std::string& scheme = options.quantize.scheme;
  if (std::ranges::count(given, "backend") == 0) options.backend = backend_for(scheme);
  if (scheme.empty() && options.backend == npu_backend() && std::ranges::count(given, "calibrate") > 0) scheme = "fp16";
}

const Option* first_unmet(const OptionTable& table, const CompileOptions& options,
                          const std::vector<std::string_view>& given) {
  for (const OptionGroup& group : table)
    for (const Option& option : group.options) {
      const bool unmet = (option.needs == Needs::scheme && options.quantize.scheme.empty()) ||
                         (option.needs == Needs::npu && options.backend != npu_backend());
      if (unmet && std::ranges::count(given, option.keyword) > 0) return &option;
    }
  return nullptr;
}

}  // namespace ptec::inline api

#include "cli/flags.h"

#include <algorithm>

#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/help.h"

namespace ptec::cli {
namespace {

constexpr const char* quantization_group = "Quantization";

}  // namespace

std::pair<std::string, std::vector<int64_t>> named_sizes(const std::string& text, const char* example) {
  const size_t equals = text.rfind('=');
  std::string list = text.substr(equals + 1);
  std::replace(list.begin(), list.end(), 'x', ',');
  std::vector<int64_t> sizes;
  for (const std::string_view part : split(list, ','))
    if (!parse_number(part, sizes.emplace_back()) || sizes.back() < 0)
      throw UsageError{fmt::format("{} is not of the form {}", text, example)};
  return {equals == std::string::npos ? "" : text.substr(0, equals), sizes};
}

Source source_of(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || text.find('/') < equals || file_exists(text)) return {text};
  return {text.substr(equals + 1), text.substr(0, equals)};
}

void add_model(Call& call, std::string& path) {
  call.add("model", "MODEL.pt2|.pte", "A file from torch.export.save, or an ExecuTorch program", path).required();
}

void add_threads(Call& call, int& threads) {
  call.add("--threads", "N", "The most to use; the default, 0, is one for each CPU", integer(threads, 0, 4096));
}

void add_on(Call& call, LoadOptions& options) {
  call.add("--on", "RUNTIME", "What runs a program: ptec's engine, the default, or your Python's ExecuTorch",
           options.on)
      .one_of({"ptec", "executorch"});
}

void add_export_flags(Call& call, LoadOptions& options) {
  const auto take_bound = [&](const std::string& text) {
    const auto [name, sizes] = named_sizes(text, "tokens:1=256");
    if (sizes.size() != 1) throw UsageError{"takes one size", "repeat it for several axes"};
    options.bounds[name] = sizes[0];
  };
  call.group = "Reading a checkpoint";
  call.add("--context", "N", "How many tokens the cache holds; the default is 2048, or the model's limit",
           integer(options.context, 1));
  call.add("--chunk", "N", "The most tokens in one call; the default is 128", integer(options.chunk, 1));
  call.add("--all-logits", "Give logits for every token of a call, not just the last", options.all_logits);
  call.group = "Reading an export";
  call.add("--dtype", "DTYPE", "Convert the model's floats, inputs and outputs too", options.dtype)
      .one_of({"f16", "f32"});
  call.add("--custom-op", "SPACE::NAME|SCHEMA",
           "Pass an op through to your app's kernel; its out variant's schema adds defaults", options.custom_ops);
  call.add("--drop-checks", "Leave out the export's guards on sizes and assertions on data", options.drop_checks);
  call.add("--bound", "[INPUT:AXIS=]N", "An upper bound for a dynamic axis; N alone bounds all that have none",
           take_bound)
      .takes(Flag::repeated);
}

void add_load_flags(Call& call, LoadOptions& options) {
  const auto take_shape = [&](const std::string& text) {
    if (!options.shapes.insert(named_sizes(text, "image=1,3,224,224")).second)
      throw UsageError{"is given twice for one input, which only compile takes"};
  };
  add_export_flags(call, options);
  call.add("--shape", "[INPUT=]1,3,224,224", "Fix a dynamic input to one size", take_shape).takes(Flag::repeated);
  call.group = "Reading a program";
  call.add("--method", "NAME", "The default is forward, or else the first method that takes inputs", options.method);
  call.add("--weights", "FILE.ptd", "Its weights, if they are apart; the default is the same name beside it",
           options.weights);
  call.add("--qnn-libs", "DIR", "Qualcomm's libraries; the default is QNN_SDK_ROOT, then an installed wheel",
           options.qnn_libraries);
  call.add("--qnn-any-version", "Accept a release of them that ptec was not tested with", options.qnn_any_version);
}

void add_quantization(Call& call, QuantizeOptions& options) {
  const QuantizeChoices choices = quantize_choices();
  const auto take_samples = [&](const std::string& text) { options.samples.push_back(source_of(text)); };
  const auto take_float = [&](const std::string& pattern) { options.layer_schemes.emplace_back(pattern, "float"); };
  const auto take_layer = [&](const std::string& text) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos) throw UsageError{text + " is not of the form 'head.*=int8-weights'"};
    require_one_of(quantize_choices().schemes, text.substr(equals + 1));
    options.layer_schemes.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  };
  call.group = quantization_group;
  call.add("--quantize", "SCHEME", "Quantize a float model", options.scheme).one_of(choices.schemes);
  call.add("--calibrate", "[METHOD=]SAMPLES",
           "Sample inputs: .npz, .npy or .safetensors files, or folders of them; for a language model, texts too",
           take_samples)
      .takes(Flag::many);
  call.add("--group-size", "N", "How many 4-bit weights share a scale; the default is 32",
           integer(options.group_size, 1));
  // Flags are taken in this order, so --keep-float wins.
  call.add("--layer", "PATTERN=SCHEME", "Give these modules another scheme", take_layer).takes(Flag::repeated);
  call.add("--keep-float", "PATTERN", "Leave these modules in float; * is any text", take_float).takes(Flag::repeated);
  call.add("--min-snr", "DB", "Raise layers in precision until every output has this signal-to-noise ratio",
           real(options.min_snr));
  call.add("--ranges", "METHOD", "How activations' ranges are chosen; the default is least-error", options.ranges)
      .one_of(choices.ranges);
  call.add("--without", "TECHNIQUE", "Leave a technique out", options.without).one_of(choices.techniques);
  call.add("--statistics", "FILE", "Use saved statistics in place of calibrating; samples then only measure the cost",
           options.statistics);
}

void finish_quantization(Call& call, CompileOptions& options) {
  if (options.quantize.scheme.empty()) call.forbid(quantization_group, "--quantize");
  options.progress = [&](std::string_view task, size_t so_far, size_t total) {
    call.console.progress(task, so_far, total);
  };
}

}  // namespace ptec::cli

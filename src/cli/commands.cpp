#include "cli/commands.h"

#include <algorithm>
#include <cstdio>

#include "api/bench.h"
#include "api/inspect.h"
#include "api/model.h"
#include "api/ops.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/process.h"

namespace ptec::cli {
namespace {

// Splits "[NAME=]1,2,3" or "[NAME=]1x2x3".
std::pair<std::string, std::vector<int64_t>> named_sizes(std::string text, const char* flag, const char* example) {
  const UsageError mistake{fmt::format("{} {} is not of the form {} {}", flag, text, flag, example)};
  const size_t equals = text.rfind('=');
  std::pair<std::string, std::vector<int64_t>> result{equals == std::string::npos ? "" : text.substr(0, equals), {}};
  text.erase(0, equals + 1);
  std::ranges::replace(text, 'x', ',');
  for (const std::string_view part : split(text, ',')) {
    int64_t& size = result.second.emplace_back();
    if (!parse_number(part, size) || size < 0) throw UsageError(mistake);
  }
  return result;
}

LoadOptions load_options(const Arguments& arguments) {
  LoadOptions options = arguments.options.load;
  for (const std::string& bound : arguments.bounds) {
    const auto [name, sizes] = named_sizes(bound, "--bound", "tokens:1=256");
    if (sizes.size() != 1) throw UsageError{"--bound takes one size; repeat it for several axes"};
    options.bounds[name] = sizes[0];
  }
  return options;
}

using Shapes = std::map<std::string, std::vector<int64_t>>;

// Set k has the k-th sizes that are given for each input. An input that is given once has those in every set.
std::vector<Shapes> shape_sets(const Arguments& arguments) {
  std::map<std::string, std::vector<std::vector<int64_t>>> lists;
  size_t count = 1;
  for (const std::string& shape : arguments.shapes) {
    const auto [name, sizes] = named_sizes(shape, "--shape", "image=1,3,224,224");
    lists[name].push_back(sizes);
    count = std::max(count, lists[name].size());
  }
  std::vector<Shapes> sets(count);
  for (const auto& [name, list] : lists) {
    if (list.size() != 1 && list.size() != count)
      throw UsageError{"give --shape once for an input, or as often as for the others"};
    for (size_t k = 0; k < count; ++k) sets[k][name] = list[k % list.size()];
  }
  return sets;
}

LoadOptions load_options_for_one_size(const Arguments& arguments) {
  LoadOptions options = load_options(arguments);
  const std::vector<Shapes> sets = shape_sets(arguments);
  if (sets.size() > 1)
    throw UsageError{"--shape is given twice for one input, which only compile takes, and for one model"};
  options.shapes = sets[0];
  return options;
}

// The first size keeps the method's name, and the others add theirs to it, as in forward_1x128.
std::vector<Source> at_each_size(const Source& source, const std::vector<Shapes>& sets) {
  std::vector<Source> sources;
  for (const Shapes& set : sets) {
    Source& sized = sources.emplace_back(Source{source.path, source.method, set});
    for (const auto& [input, sizes] : set)
      if (&set != sets.data() &&
          std::ranges::any_of(sets, [&](const Shapes& other) { return other.at(input) != sizes; }))
        sized.method += '_' + join(sizes, "x");
  }
  return sources;
}

// "[METHOD=]PATH". A file whose own name has an equals sign wins.
Source source_of(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || text.find('/') < equals || file_exists(text)) return {text};
  return {text.substr(equals + 1), text.substr(0, equals)};
}

// "NAME=1,2.5,true", or "NAME=any other text".
ConstantMethod constant_of(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos)
    throw UsageError{fmt::format("--constant {} is not of the form --constant get_max_seq_len=128", text)};
  ConstantMethod method{text.substr(0, equals)};
  const std::string value = text.substr(equals + 1);
  for (const std::string_view part : split(value, ',')) {
    int64_t integer = 0;
    double real = 0;
    if (part == "true" || part == "false")
      method.values.emplace_back(part == "true");
    else if (parse_number(part, integer))
      method.values.emplace_back(integer);
    else if (parse_number(part, real))
      method.values.emplace_back(real);
    else
      return {method.name, {value}};
  }
  return method;
}

std::string default_output(const std::string& model) {
  const size_t dot = model.rfind('.'), slash = model.rfind('/');
  return (dot != std::string::npos && (slash == std::string::npos || dot > slash) ? model.substr(0, dot) : model) +
         ".pte";
}

void draw_progress(std::string_view task, size_t done, size_t total) {
  constexpr size_t width = 30;
  const std::string bar =
      fmt::format("{} [{:{}}] {} of {}", task, std::string(width * done / total, '#'), width, done, total);
  fmt::print(stderr, "\r\x1b[K{}", done < total ? bar : "");
}

QuantizeOptions quantize_options(const Arguments& arguments) {
  QuantizeOptions options = arguments.options.quantize;
  for (const std::string& samples : arguments.samples) options.samples.push_back(source_of(samples));
  for (const std::string& text : arguments.layer_schemes) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos)
      throw UsageError{fmt::format("--layer {} is not of the form --layer 'head.*=int8-weights'", text)};
    options.layer_schemes.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  }
  for (const std::string& pattern : arguments.kept_float) options.layer_schemes.emplace_back(pattern, "float");
  return options;
}

CompileOptions compile_options(const Arguments& arguments) {
  CompileOptions options = arguments.options;
  options.load = load_options(arguments);
  options.uint8_io = std::ranges::count(arguments.io, "uint8") > 0;
  options.channels_last_io = std::ranges::count(arguments.io, "channels-last") > 0;
  options.quantize = quantize_options(arguments);
  for (const std::string& constant : arguments.constants) options.constants.push_back(constant_of(constant));
  options.debug.log = [](const std::string& text) { std::fputs(text.c_str(), stderr); };
  if (stderr_is_terminal()) options.progress = draw_progress;
  return options;
}

void show(const std::string& text) { std::fputs(text.c_str(), stdout); }

}  // namespace

void compile(const Arguments& arguments) {
  CompileOptions options = compile_options(arguments);
  if (!options.report.empty() && !options.report.ends_with(".json") && !options.report.ends_with(".html"))
    throw UsageError{"--report takes a file name that ends in .html or .json"};
  std::vector<Source> sources;
  for (const std::string& model : arguments.models) sources.push_back(source_of(model));
  if (const std::vector<Shapes> sets = shape_sets(arguments); sets.size() > 1 && sources.size() == 1)
    sources = at_each_size(sources[0], sets);
  else
    options.load = load_options_for_one_size(arguments);
  const Report report =
      ptec::compile(sources, arguments.output.empty() ? default_output(sources[0].path) : arguments.output, options);
  show(report.summary());
  std::fflush(stdout);
  std::fputs(report.warnings().c_str(), stderr);
}

void run(const Arguments& arguments) {
  CompileOptions options = compile_options(arguments);
  options.load = load_options_for_one_size(arguments);
  options.backend = backend_for(options.quantize.scheme);
  Model model = options.quantize.scheme.empty() ? Model(arguments.model, options.load, arguments.threads)
                                                : Model::quantized(arguments.model, options, arguments.threads);
  for (size_t call = 0; call < std::max<size_t>(arguments.inputs.size(), 1); ++call) {
    const bool example = arguments.inputs.empty();
    const Arrays inputs = example ? model.example_inputs() : read_npz(arguments.inputs[call]);
    Arrays outputs;
    try {
      outputs = model.run(inputs);
    } catch (const Error& error) {
      throw error.within(example ? arguments.model : arguments.inputs[call]);
    }
    for (const Array& output : outputs) show(fmt::format("call {}  {}\n", call, output));
    if (arguments.output.empty()) continue;
    make_folder(arguments.output);
    write_npz(fmt::format("{}/{}.npz", arguments.output, call), outputs);
  }
}

void bench(const Arguments& arguments) {
  std::optional<OutputFile> trace;
  if (!arguments.output.empty()) {
    if (!arguments.output.ends_with(".json")) throw UsageError{"--trace takes a file name that ends in .json"};
    trace.emplace(arguments.output);
  }
  const Benchmark result = ptec::bench(
      arguments.model, arguments.inputs.empty() ? Arrays() : read_npz(arguments.inputs[0]),
      {load_options_for_one_size(arguments), arguments.threads, arguments.seconds, arguments.profile || trace});
  show(arguments.json ? result.json() : result.summary());
  if (!trace) return;
  trace->write_at(0, bytes_of(result.trace()));
  trace->commit();
}

void inspect(const Arguments& arguments) {
  const Description description = ptec::inspect(arguments.model, arguments.graph, load_options_for_one_size(arguments));
  show(arguments.json ? description.json() : description.summary());
}

void ops(const Arguments& arguments) { show(arguments.json ? op_table().json() : op_table().markdown()); }

void socs(const Arguments& arguments) {
  const auto json = [](const Soc& s) {
    return fmt::format(R"({{"name": "{}", "id": {}, "hexagon": {}, "vtcm_mb": {}, "fp16": {}, "estimates": {}}})",
                       s.name, s.id, s.hexagon, s.vtcm_mb, s.fp16, s.estimates);
  };
  if (arguments.json) return show(json_list(known_socs(), json) + '\n');
  show("chip       id  Hexagon  VTCM   fp16  cycle estimates\n");
  for (const Soc& s : known_socs())
    show(fmt::format("{:9} {:3}  v{:<6} {:2} MB   {:4}  {}\n", s.name, s.id, s.hexagon, s.vtcm_mb,
                     s.fp16 ? "yes" : "no", s.estimates ? "yes" : "no"));
  show("For another chip, write --soc id=N,arch=N,vtcm=MB, and add ,fp16=no if it lacks that.\n");
}

}  // namespace ptec::cli

#include <algorithm>
#include <cctype>

#include "api/input_files.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/help.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

constexpr const char* npu_group = "Qualcomm's NPU";

using Sizes = std::vector<int64_t>;
using Shapes = std::map<std::string, Sizes>;
using ShapeLists = std::map<std::string, std::vector<Sizes>>;

// Set k has the k-th sizes that are given for each input. An input that is given once has those in every set.
std::vector<Shapes> shape_sets(const ShapeLists& lists) {
  size_t count = 1;
  for (const auto& [name, list] : lists) count = std::max(count, list.size());
  std::vector<Shapes> sets(count);
  for (const auto& [name, list] : lists) {
    if (list.size() != 1 && list.size() != count)
      throw UsageError{"give --shape once for an input, or as often as for the others"};
    for (size_t k = 0; k < count; ++k) sets[k][name] = list[k % list.size()];
  }
  return sets;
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

// "NAME=1,2.5,true", or "NAME=any other text".
ConstantMethod constant_of(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) throw UsageError{text + " is not of the form get_max_seq_len=128"};
  ConstantMethod method{text.substr(0, equals)};
  const std::string value = text.substr(equals + 1);
  for (const std::string_view part : split(value, ',')) {
    int64_t whole = 0;
    double fraction = 0;
    if (part == "true" || part == "false")
      method.values.emplace_back(part == "true");
    else if (parse_number(part, whole))
      method.values.emplace_back(whole);
    else if (parse_number(part, fraction))
      method.values.emplace_back(fraction);
    else
      return {method.name, {value}};
  }
  return method;
}

std::string output_beside(const std::string& model) {
  // A folder's name has no extension, though it may have a dot, as Llama-3.2-1B does.
  if (list_folder(model, "config.json")) {
    const std::string folder = model.substr(0, model.find_last_not_of('/') + 1);
    if (folder.empty() || folder.ends_with('.')) throw UsageError{model + " gives no name for the program", "add -o"};
    return folder + ".pte";
  }
  const size_t dot = model.rfind('.'), slash = model.rfind('/');
  return (dot != std::string::npos && (slash == std::string::npos || dot > slash) ? model.substr(0, dot) : model) +
         ".pte";
}

std::string default_output(const std::string& model, Console& console) {
  std::string beside = output_beside(model), here = beside.substr(beside.rfind('/') + 1);
  if (!in_read_only_folder(beside) || in_read_only_folder(here)) return beside;
  console.tell(fmt::format("warning: the folder of {} is read-only, so {} goes in the current one\n", model, here));
  return here;
}

void add_program_flags(Call& call, CompileOptions& options) {
  const auto take_constant = [&](const std::string& text) { options.constants.push_back(constant_of(text)); };
  const auto take_io = [&](const std::string& form) {
    (form == "uint8" ? options.uint8_io : options.channels_last_io) = true;
  };
  const auto take_report = [&](const std::string& path) {
    if (!path.ends_with(".html") && !path.ends_with(".json"))
      throw UsageError{"takes a file name that ends in .html or .json"};
    options.report = path;
  };
  call.add("--backend", "NAME", "What runs the model; the default is xnnpack", options.backend).one_of(backend_names());
  call.add("--require-full", "Refuse the model unless all of it goes to the backend", options.require_full);
  call.add("--verify", "Run the program beside the export, and write it only if they agree", options.verify);
  call.add("--report", "FILE.html|.json", "Write what was done, in full, as a page or as data", take_report);
  call.add("--profile", "Time the program's layers on ptec's engine, for the report", options.profile);
  call.add("--runtime", "RELEASE", "The oldest ExecuTorch that must run it", options.runtime).one_of(runtime_names());
  call.add("--weights", "FILE.ptd", "Keep the weights in a file of their own", options.weights);
  call.add("--constant", "METHOD=VALUE,...", "Add a method that returns these numbers, flags or text", take_constant)
      .takes(Flag::repeated);
  call.add("--state", "KIND", "Whether a buffer that one method writes and another reads is one, or a copy in each",
           options.state)
      .one_of({"shared", "separate"});
  call.add("--io", "FORM,...", "Pass inputs and outputs in the form that the first and last layers use", take_io)
      .one_of({"uint8", "channels-last"})
      .takes(Flag::repeated)
      .separator = ',';
  call.add("--bicubic-as-bilinear", "Resize more quickly, with other results", options.bicubic_as_bilinear);
}

void add_npu_flags(Call& call, NpuOptions& npu) {
  const auto take_soc = [&](const std::string& text) {
    std::vector<std::string> names;
    for (const Soc& soc : known_socs()) names.push_back(soc.name);
    // Case does not matter, and what is like no name may be a description.
    std::string upper = text;
    for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (const std::string guess = suggestion(text, names); !guess.empty() && std::ranges::count(names, upper) == 0)
      throw UsageError{"does not take " + text, guess + " ptec socs lists the chips, and how to describe another"};
    npu.soc = text;
  };
  call.group = npu_group;
  call.add("--soc", "NAME", "The chip, from ptec socs; the default is SM8650", take_soc);
  call.add("--keep-cpu", "PATTERN", "Keep these modules or ops off the NPU; * is any text", npu.keep_cpu);
  call.add("--check", "", "Run it on the emulator, however long that takes; by default, if under half a minute",
           [&](const std::string&) { npu.check = true; });
  call.add("--no-check", "", "Do not run it on the emulator", [&](const std::string&) { npu.check = false; });
  call.add("--performance", "MODE", "How the runtime clocks the NPU", npu.performance_mode).one_of(performance_modes());
  call.add("--optimization", "1|2|3", "How hard Qualcomm's compiler tries; the default is 3",
           integer(npu.optimization, 1, 3));
  call.add("--qnn-libs", "DIR", "Qualcomm's libraries; the default is QNN_SDK_ROOT, then an installed wheel",
           npu.libraries);
  call.add("--no-weight-sharing", "Give each method its own copy, which the emulator needs", npu.share_weights);
  call.add("--qnn-any-version", "Accept a release of the libraries that ptec was not tested with", npu.any_version);
}

void add_debug_flags(Call& call, DebugOptions& debug) {
  call.group = "Debugging";
  call.add("--dump-after", "PASS", "Print the graph after a pass, or after all", debug.dump);
  call.add("--skip-pass", "PASS", "Leave an optimization out", debug.skip);
  call.add("--time-passes", "Print how long each pass takes", debug.time);
  call.add("--verify-passes", "Check the graph after every pass", debug.verify_each);
  debug.log = [&](const std::string& text) { call.console.tell(text); };
}

Status compile_command(Call& call) {
  std::vector<Source> sources;
  std::string output;
  ShapeLists shapes;
  CompileOptions options;
  Text text(call);
  const auto take_model = [&](const std::string& text) { sources.push_back(source_of(text)); };
  const auto take_shape = [&](const std::string& text) {
    const auto [name, sizes] = named_sizes(text, "image=1,3,224,224");
    shapes[name].push_back(sizes);
  };
  call.add("models", "[METHOD=]MODEL.pt2", "Exports, or a checkpoint's folder; the method is forward unless named",
           take_model)
      .takes(Flag::many)
      .required();
  call.add("-o,--output", "OUT.pte", "The default is the model's name with .pte", output);
  add_program_flags(call, options);
  add_export_flags(call, options.load);
  call.add("--shape", "[INPUT=]1,3,224,224", "Fix a dynamic input to one size; repeat it for a method at each",
           take_shape)
      .takes(Flag::repeated);
  add_quantization(call, options.quantize);
  call.add("--save-statistics", "FILE", "Keep what calibration learned", options.quantize.save_statistics);
  text.add_tokenizer_flag();
  add_npu_flags(call, options.npu);
  add_debug_flags(call, options.debug);
  call.parse();

  if (QuantizeOptions& q = options.quantize; options.backend == "qnn" && q.scheme.empty() && !q.samples.empty())
    q.scheme = "fp16";
  finish_quantization(call, options);
  if (options.backend != "qnn") call.forbid(npu_group, "--backend qnn");
  options.list_ops = !options.report.empty() || call.console.json;
  if (const std::string& name = sources[0].path; output.empty() && is_hub_name(name))
    output = name.substr(name.find('/') + 1) + ".pte";
  if (output.empty()) output = default_output(sources[0].path, call.console);
  // compile() checks its own inputs, but sees a text only as a file of tokens.
  InputFiles texts;
  add_inputs(texts, options.quantize);
  for (const std::string& path : {output, options.weights, options.report, options.quantize.save_statistics})
    texts.require_apart(path);
  for (Source& source : sources) source.path = text.prepare(source.path, options.quantize);
  const std::vector<Shapes> sets = shape_sets(shapes);
  if (sets.size() == 1)
    options.load.shapes = sets[0];
  else if (sources.size() == 1)
    sources = at_each_size(sources[0], sets);
  else
    throw UsageError{"--shape is given twice for one input, which is only for one model"};
  const Report report = compile(sources, output, options);
  call.console.show(report);
  call.console.tell(report.warnings());
  return done;
}

const Command compile_entry{
    1,
    "compile",
    "Write an ExecuTorch program",
    compile_command,
    {{"model.pt2", "Write model.pte, for XNNPACK"},
     {"model.pt2 --quantize int8 --calibrate samples --verify --report report.html",
      "Quantize it, check the result, and see what was done"},
     {"Llama-3.2-1B --quantize 8da4w --context 2048", "Compile a language model from its checkpoint's folder"},
     {"model.pt2 --backend qnn --soc SM8750 -o npu.pte", "Write a program for Qualcomm's NPU"},
     {"encode=a.pt2 decode=b.pt2 -o both.pte", "Put two exports in one program, with equal weights stored once"}}};

}  // namespace
}  // namespace ptec::cli

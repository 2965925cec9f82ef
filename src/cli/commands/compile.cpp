#include <algorithm>
#include <cctype>

#include "api/input_files.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/help.h"
#include "cli/text.h"

namespace ptec::cli {
namespace {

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

std::string output_beside(const std::string& model) {
  // A folder's name has no extension, though it may have a dot, as Llama-3.2-1B does.
  if (list_folder(model, "config.json")) {
    const std::string folder = without_final_separators(model);
    if (folder.empty() || folder.ends_with('.')) throw UsageError{model + " gives no name for the program", "add -o"};
    return folder + ".pte";
  }
  const std::string name = name_part(model);
  return folder_part(model) + name.substr(0, name.rfind('.')) + ".pte";
}

std::string default_output(const std::string& model, Console& console) {
  std::string beside = output_beside(model), here = name_part(beside);
  if (!in_read_only_folder(beside) || in_read_only_folder(here)) return beside;
  console.tell(fmt::format("warning: the folder of {} is read-only, so {} goes in the current one\n", model, here));
  return here;
}

// Case does not matter, and what is like no name may be a description.
void check_soc_spelling(const std::string& text) {
  std::vector<std::string> names;
  for (const Soc& soc : known_socs()) names.push_back(soc.name);
  std::string upper = text;
  for (char& c : upper) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  if (const std::string guess = suggestion(text, names); !guess.empty() && std::ranges::count(names, upper) == 0)
    throw UsageError{"--soc does not take " + text, guess + " ptec socs lists the chips, and how to describe another"};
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
  call.add("models", "[METHOD=]MODEL.pt2",
           "Exports, or a checkpoint's folder or hub name; the method is forward unless named", take_model)
      .takes(Flag::many)
      .required();
  call.add("-o,--output", "OUT.pte", "The default is the model's name with .pte", output);
  text.add_tokenizer_flag();
  add_options(call, compile_options(options));
  call.flag("--shape").take = take_shape;
  options.debug.log = [&](const std::string& lines) { call.console.tell(lines); };
  call.parse();

  if (const std::string& path = options.report;
      call.flag("--report").given && !path.ends_with(".html") && !path.ends_with(".json"))
    throw UsageError{"--report takes a file name that ends in .html or .json"};
  if (call.flag("--soc").given) check_soc_spelling(options.npu.soc);
  finish_options(call, options);
  options.list_ops = !options.report.empty() || call.console.json;
  if (const std::string& name = sources[0].path; output.empty() && is_hub_name(name))
    output = name.substr(name.find('/') + 1) + ".pte";
  if (output.empty()) output = default_output(sources[0].path, call.console);
  // compile() checks its own inputs, but sees a text only as tokens.
  InputFiles originals;
  add_inputs(originals, options.quantize);
  const std::vector<std::string> outputs{output, options.weights, options.report, options.quantize.save_statistics};
  for (const std::string& path : outputs) originals.require_apart(path);
  text.set_outputs(outputs);
  const std::vector<Shapes> sets = shape_sets(shapes);
  if (sets.size() > 1 && sources.size() > 1)
    throw UsageError{"--shape is given twice for one input, which is only for one model"};
  for (Source& source : sources)
    source.path = text.prepare(source.path, options, sets, sources.size() > 1 ? source.method : "");
  if (sets.size() == 1)
    options.load.shapes = sets[0];
  else
    sources = at_each_size(sources[0], sets);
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
     {"timm/resnet18.a1_in1k --quantize int8 --calibrate photos", "Have PyTorch export a hub model, and compile that"},
     {"model.pt2 --backend ptec", "Write a program for ptec's own engine, for an app that links it"},
     {"model.pt2 --backend qnn --soc SM8750 -o npu.pte", "Write a program for Qualcomm's NPU"},
     {"encode=a.pt2 decode=b.pt2 -o both.pte", "Put two exports in one program, with equal weights stored once"}}};

}  // namespace
}  // namespace ptec::cli

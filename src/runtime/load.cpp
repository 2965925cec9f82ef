#include "runtime/load.h"

#include <algorithm>
#include <set>

#include "base/file.h"
#include "formats/checkpoint/export_note.h"
#include "import/import.h"
#include "models/family.h"
#include "models/seq2seq.h"
#include "passes/passes.h"
#include "passes/to_f16.h"

namespace ptec::inline runtime {
namespace {

// The inputs and symbols that a bound or a shape can name.
std::set<std::string> names_in(const pt2::Program& program) {
  std::set<std::string> names;
  for (const pt2::InputSpec& input : program.inputs) names.insert(input.name);
  for (const pt2::Range& range : program.ranges) names.insert(range.of.name);
  return names;
}

bool is_f16_already(const pt2::Program& program) {
  return std::ranges::none_of(program.graph.inputs, [&](const pt2::Argument& input) {
    const auto meta =
        input.as<pt2::Ref>() ? program.graph.tensors.find(input.as<pt2::Ref>()->name) : program.graph.tensors.end();
    return meta != program.graph.tensors.end() && meta->second.dtype > DType::f16;
  });
}

bool wants_f16(const LoadOptions& options) { return options.dtype == "f16" || options.dtype == "f16-inside"; }

Method narrowed(Method method, const Pipeline& pipeline) {
  // Batch norms and the like are folded first, while there is precision to spare.
  pipeline.run(Stage::simplify, *method.graph);
  method.graph = to_f16(*method.graph);
  return method;
}

Method load_export(const pt2::Program& program, const LoadOptions& options, const Pipeline& pipeline,
                   const std::set<std::string>& state) {
  const bool narrows = wants_f16(options) && !is_f16_already(program);
  const Method method = import_program(program, {.bounds = options.bounds,
                                                 .shapes = options.shapes,
                                                 .custom_ops = options.custom_ops,
                                                 .all_f32 = narrows || options.dtype == "f32",
                                                 .drop_checks = options.drop_checks,
                                                 .state = state});
  return narrows ? narrowed(method, pipeline) : method;
}

// A family with one method gives it under any name.
const FamilyMethod& method_called(const std::string& name, const Family& family) {
  const auto found = std::ranges::find(family.methods, name, &FamilyMethod::name);
  if (found != family.methods.end()) return *found;
  if (family.methods.size() == 1 || name == Source().method) return family.methods.front();
  std::vector<std::string_view> names;
  for (const FamilyMethod& method : family.methods) names.push_back(method.name);
  throw Error("it has no method called {}", name).help("choose one of {}", join(names));
}

Method load_checkpoint(const Source& source, const LoadOptions& options, const Pipeline& pipeline) {
  if (!options.bounds.empty()) throw Error("a checkpoint has no size to bound").help("use --chunk and --context");
  DecoderOptions own{.context = options.context, .chunk = options.chunk, .all_logits = options.all_logits};
  for (const auto& [input, sizes] : options.shapes) {
    if ((!input.empty() && input != "tokens") || sizes.size() != 2 || sizes[0] != 1 || sizes[1] < 1)
      throw Error("only the number of its tokens can be fixed").help("write --shape tokens=1,N");
    require(options.chunk == 0 || sizes[1] <= options.chunk, "{} tokens are more than the chunk of {}", sizes[1],
            options.chunk);
    own.chunk = sizes[1];
    own.fixed_chunk = true;
  }
  const checkpoint::Checkpoint model = checkpoint::read(source.path);
  if (!options.ignore_unknown_keys) refuse_unknown_keys(model.config);
  const Method method = method_called(source.method, family_of(model.config)).build(model, own);
  // The powers of quiet sound are too small for f16, so only what follows the log-mel is narrowed.
  if (wants_f16(options) && takes_speech(method) && source.method == "encode")
    return with_log_mel(load_checkpoint({source.path, "encoder"}, options, pipeline));
  return wants_f16(options) ? narrowed(method, pipeline) : method;
}

// The export of a decoder that ptec had PyTorch make has followed these options already.
bool takes_context(const std::string& path) {
  return checkpoint::is_checkpoint(path) || (file_exists(path) && checkpoint::noted_stop_tokens(map_file(path)));
}

}  // namespace

std::vector<Method> load_methods(const std::vector<Source>& sources, const LoadOptions& options,
                                 const Pipeline& pipeline, const std::set<std::string>& state) {
  if (!options.dtype.empty() && !wants_f16(options) && options.dtype != "f32")
    throw Error("a model cannot be converted to {}", options.dtype).help("choose f16, f16-inside or f32");
  if ((options.context != 0 || options.chunk != 0 || options.all_logits) &&
      std::ranges::none_of(sources, takes_context, &Source::path))
    throw Error("--context, --chunk and --all-logits are for a checkpoint's folder, and {} is none", sources.at(0).path)
        .help("an export has its own; --bound lowers the most tokens in a call");
  std::vector<Method> methods;
  std::set<std::string> used;
  for (const Source& source : sources) {
    const auto options_for = [&](const std::set<std::string>& names) {
      // The last model keeps the keys that none has used, and refuses them.
      const auto foreign = [&](const auto& entry) {
        const std::string name = entry.first.substr(0, entry.first.rfind(':'));
        const bool concerned = name.empty() || names.contains(name);
        if (concerned) used.insert(entry.first);
        return !concerned && (&source != &sources.back() || used.contains(entry.first));
      };
      LoadOptions own = options;
      std::erase_if(own.bounds, foreign);
      std::erase_if(own.shapes, foreign);
      for (const auto& [input, sizes] : source.shapes) own.shapes[input] = sizes;
      return own;
    };
    const std::string& path = source.path;
    if (checkpoint::is_checkpoint(path)) {
      methods.push_back(within(path, [&] { return load_checkpoint(source, options_for({"tokens"}), pipeline); }));
      continue;
    }
    const Bytes file = map_file(path);
    methods.push_back(within(path, [&] {
      const pt2::Program program = pt2::read(file);
      return load_export(program, options_for(names_in(program)), pipeline, state);
    }));
    methods.back().stop_tokens = checkpoint::noted_stop_tokens(file).value_or(Ints());
    file.release();
  }
  for (Method& method : methods) {
    method.checks_inputs = !options.drop_checks;
    if (options.dtype == "f16-inside") widen_inputs_and_outputs(*method.graph);
  }
  return methods;
}

Method load_method(const std::string& path, const LoadOptions& options) {
  return load_methods({options.method.empty() ? Source{path} : Source{path, options.method}}, options)[0];
}

std::vector<Source> with_all_methods(const std::vector<Source>& sources) {
  std::vector<Source> all;
  for (const Source& source : sources) {
    if (source.method != Source().method || !checkpoint::is_checkpoint(source.path)) {
      all.push_back(source);
      continue;
    }
    const checkpoint::Config config = within(source.path, [&] { return checkpoint::read(source.path).config; });
    for (const FamilyMethod& method : family_of(config).methods)
      all.push_back({source.path, std::string(method.name), source.shapes});
  }
  return all;
}

}  // namespace ptec::inline runtime

#include "api/load.h"

#include <algorithm>
#include <set>

#include "base/file.h"
#include "import/import.h"
#include "passes/passes.h"
#include "passes/to_f16.h"

namespace ptec {
namespace {

bool concerns(const pt2::Program& program, const std::string& key) {
  const std::string name = key.substr(0, key.rfind(':'));
  return name.empty() ||
         std::ranges::any_of(program.inputs, [&](const pt2::InputSpec& input) { return input.name == name; }) ||
         std::ranges::any_of(program.ranges, [&](const pt2::Range& range) { return range.of.name == name; });
}

bool is_f16_already(const pt2::Program& program) {
  return std::ranges::none_of(program.graph.inputs, [&](const pt2::Argument& input) {
    const auto meta =
        input.as<pt2::Ref>() ? program.graph.tensors.find(input.as<pt2::Ref>()->name) : program.graph.tensors.end();
    return meta != program.graph.tensors.end() && meta->second.dtype > DType::f16;
  });
}

}  // namespace

std::vector<Method> load_methods(const std::vector<Source>& sources, const LoadOptions& options) {
  if (!options.dtype.empty() && options.dtype != "f16" && options.dtype != "f32")
    throw Error("a model cannot be converted to {}", options.dtype).help("choose f16 or f32");
  std::vector<Method> methods;
  std::set<std::string> used;
  for (const Source& source : sources) {
    const std::string& path = source.path;
    const Bytes file = map_file(path);
    within(path, [&] {
      const pt2::Program program = pt2::read(file);
      const bool narrows = options.dtype == "f16" && !is_f16_already(program);
      ImportOptions own{options.bounds, options.shapes, options.custom_ops, narrows || options.dtype == "f32"};
      // The last model keeps the keys that none has used, and refuses them.
      const auto foreign = [&](const auto& entry) {
        const bool concerned = concerns(program, entry.first);
        if (concerned) used.insert(entry.first);
        return !concerned && (&source != &sources.back() || used.contains(entry.first));
      };
      std::erase_if(own.bounds, foreign);
      std::erase_if(own.shapes, foreign);
      for (const auto& [input, sizes] : source.shapes) own.shapes[input] = sizes;
      methods.push_back(import_program(program, own));
      if (!narrows) return;
      // Batch norms and the like are folded first, while there is precision to spare.
      optimize(*methods.back().graph);
      methods.back().graph = to_f16(*methods.back().graph);
    });
    file.release();
  }
  return methods;
}

Method load_method(const std::string& path, const LoadOptions& options) { return load_methods({{path}}, options)[0]; }

}  // namespace ptec

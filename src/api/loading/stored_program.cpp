#include "api/loading/stored_program.h"

#include <algorithm>

#include "backends/qnn/emulator.h"
#include "backends/qnn/qnn.h"
#include "base/file.h"
#include "formats/checkpoint.h"
#include "formats/sniff.h"
#include "import/pte/program.h"

namespace ptec {
namespace {

const pte::Method& choose_method(const pte::Program& program, const std::string& wanted) {
  std::vector<std::string> names;
  std::vector<const pte::Method*> callable;
  for (const pte::Method& method : program.methods) {
    if (method.name == (wanted.empty() ? "forward" : wanted)) return method;
    names.push_back(method.name);
    if (!method.inputs.empty()) callable.push_back(&method);
  }
  if (wanted.empty() && !names.empty()) return callable.empty() ? program.methods[0] : *callable[0];
  throw Error("it has no method called {}", wanted.empty() ? "forward" : wanted)
      .help("choose with --method from: {}", join(names));
}

StoredProgram open(const std::string& path, const LoadOptions& options) {
  const std::string beside = weights_beside(path);
  const Bytes file = map_file(path);
  Bytes weights = !options.weights.empty() ? map_file(options.weights)
                  : file_exists(beside)    ? map_file(beside)
                                           : Bytes();
  if (sniff(weights) != FileKind::ptd) {
    if (!options.weights.empty())
      within(options.weights, [&] {
        throw wrong_kind(weights, "a program's weights (.ptd)", "give the .ptd that was written with the program");
      });
    weights = {};  // What merely lies beside it may be anything.
  }
  return within(path, [&] { return StoredProgram(file, weights, options); });
}

}  // namespace

std::string weights_beside(const std::string& path) {
  return path.substr(0, path.size() - (path.ends_with(".pte") ? 4 : 0)) + ".ptd";
}

bool is_program(const std::string& path) {
  return !checkpoint::is_checkpoint(path) && sniff(map_file(path)) == FileKind::pte;
}

StoredProgram::StoredProgram(const std::string& path, const LoadOptions& options)
    : StoredProgram(open(path, options)) {}

StoredProgram::StoredProgram(const Bytes& file, const Bytes& weights, const LoadOptions& options)
    : program_(std::make_shared<pte::Program>(pte::read(file, weights))),
      method_(&choose_method(*program_, options.method)),
      options_(options) {}

std::vector<const pte::Tensor*> StoredProgram::inputs() const {
  std::vector<const pte::Tensor*> tensors;
  for (const int index : method_->inputs)
    if (const auto* tensor = std::get_if<pte::Tensor>(&method_->values[index])) tensors.push_back(tensor);
  return tensors;
}

Method StoredProgram::import(const std::vector<Shape>& shapes) const {
  return import_method(*program_, *method_, shapes, [&](const pte::Delegate& delegate, const DelegateArguments& call) {
    if (delegate.backend != qnn::backend_id)
      throw Error("ptec has no such backend").help("run the program on an ExecuTorch runtime that has it");
    Values inputs;
    Types outputs;
    for (size_t k = 0; k < call.count; ++k)
      k < call.inputs ? inputs.push_back(call.read(k)) : outputs.push_back(call.declared(k));
    return qnn::import_call(delegate, method_->name, call.graph, inputs, outputs, options_.qnn_libraries,
                            options_.qnn_any_version);
  });
}

}  // namespace ptec

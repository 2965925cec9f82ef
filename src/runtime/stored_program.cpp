#include "runtime/stored_program.h"

#include <algorithm>

#include "backends/registry.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/paths.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/sniff.h"
#include "import/pte/program.h"

namespace ptec::inline runtime {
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

void require_keys(const pte::Program& program, const pte::Method& method) {
  // This reads nothing, but refuses a kernel's constant that is in another file.
  for (const pte::Value& value : method.values)
    if (const auto* tensor = std::get_if<pte::Tensor>(&value); tensor && tensor->blob)
      program.blobs[*tensor->blob].load();
  for (const pte::Delegate& delegate : method.delegates)
    for (const PayloadOp& op : outline_of(delegate).value_or(std::vector<PayloadOp>()))
      for (const PayloadOp::Operand& operand : op.operands)
        for (const PayloadOp::Data& data : operand.data)
          if (!data.key.empty() && !program.named.contains(data.key)) throw pte::missing_key(data.key);
}

EmulatorOptions emulator_options(const LoadOptions& options) {
  return {options.qnn_libraries, options.qnn_any_version};
}

// The runtime refuses a key that is in both files, so a .ptd that an earlier compile left beside it must stay out.
bool needs_weights_beside(const std::string& path, const LoadOptions& options) {
  if (!file_exists(weights_beside(path))) return false;
  try {
    StoredProgram(map_file(path), {}, options).require_weights();
    return false;
  } catch (const Error&) {
    return true;
  }
}

std::optional<Literal> as_literal(const pte::Value& value) {
  if (std::holds_alternative<pte::Null>(value)) return Literal();
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (const auto* integer = std::get_if<int64_t>(&value)) return *integer;
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  require(std::holds_alternative<pte::Tensor>(value), "one of its inputs or outputs is a list");
  return std::nullopt;
}

// A complex number is a pair of real ones.
Type real_type(const pte::Tensor& tensor) {
  Type type{tensor.dtype, shape_of(tensor.sizes)};
  if (!is_complex(type.dtype)) return type;
  type.dtype = type.dtype == DType::c64 ? DType::f32 : DType::f64;
  type.shape.emplace_back(2);
  return type;
}

bool is_kernel_result(const pte::Method& method, int index) {
  return std::ranges::any_of(method.instructions, [&](const pte::Instruction& instruction) {
    const auto* call = std::get_if<pte::KernelCall>(&instruction);
    return call && !call->args.empty() && call->args.back() == index;
  });
}

// The methods that take nothing, do nothing, and give integers.
std::map<std::string, Ints> integer_constants(const pte::Program& program) {
  std::map<std::string, Ints> constants;
  for (const pte::Method& method : program.methods)
    for (const int index : method.outputs)
      if (const auto* value = std::get_if<int64_t>(&method.values[index]);
          value && method.inputs.empty() && method.instructions.empty())
        constants[method.name].push_back(*value);
  return constants;
}

}  // namespace

std::string weights_beside(const std::string& path) {
  return path.substr(0, path.size() - (path.ends_with(".pte") ? 4 : 0)) + ".ptd";
}

bool is_program(const std::string& path) {
  return !checkpoint::is_checkpoint(path) && sniff(map_file(path)) == FileKind::pte;
}

StoredProgram::StoredProgram(const std::string& path, const LoadOptions& options) : StoredProgram(open(path, options)) {
  path_ = absolute_path(path);
  if (!options.weights.empty())
    weights_path_ = absolute_path(options.weights);
  else if (needs_weights_beside(path, options))
    weights_path_ = weights_beside(path_);
}

StoredProgram::StoredProgram(const Bytes& file, const Bytes& weights, const LoadOptions& options)
    : program_(std::make_shared<pte::Program>(pte::read(file, weights))),
      method_(&choose_method(*program_, options.method)),
      options_(options) {}

bool StoredProgram::uses_emulator() const { return std::ranges::any_of(method_->delegates, is_emulated); }

std::string StoredProgram::emulator_libraries() const {
  const auto found = std::ranges::find_if(method_->delegates, is_emulated);
  return found == method_->delegates.end() ? ""
                                           : codec_of(*found)->emulator_libraries(*found, emulator_options(options_));
}

std::string StoredProgram::runtime_library() const {
  for (const pte::Delegate& delegate : method_->delegates)
    if (std::string path = codec_of(delegate) ? codec_of(delegate)->runtime_library() : ""; !path.empty()) return path;
  return {};
}

void StoredProgram::require_weights() const { require_keys(*program_, *method_); }

std::vector<const pte::Tensor*> StoredProgram::inputs() const {
  std::vector<const pte::Tensor*> tensors;
  for (const int index : method_->inputs)
    if (const auto* tensor = std::get_if<pte::Tensor>(&method_->values[index])) tensors.push_back(tensor);
  return tensors;
}

Method StoredProgram::import(const std::vector<Shape>& shapes) const {
  const auto read_back = [&](const pte::Delegate& delegate, const DelegateArguments& call) {
    const DelegateCodec* codec = codec_of(delegate);
    if (!codec)
      throw Error("ptec has no such backend")
          .help("run the program on an ExecuTorch runtime that has it, as --on executorch may");
    return codec->read_back(*program_, *method_, delegate, call, emulator_options(options_));
  };
  Method imported = import_method(*program_, *method_, shapes, read_back);
  imported.runner_constants = integer_constants(*program_);
  return imported;
}

Method StoredProgram::declaration() const {
  const std::optional<pte::Notes>& notes = method_->notes;
  Method declared{.in_spec = method_->in_spec, .out_spec = method_->out_spec};
  declared.runner_constants = integer_constants(*program_);
  std::map<int, int> places;  // Among the graph's inputs, by value.
  for (const int index : method_->inputs) {
    const size_t k = declared.inputs.size();
    const pte::Value& value = method_->values[index];
    declared.inputs.push_back({notes ? notes->inputs[k].name : fmt::format("arr_{}", k), as_literal(value)});
    if (const auto* tensor = std::get_if<pte::Tensor>(&value)) {
      Port& port = declared.inputs.back();
      if (notes) port.rgb = notes->inputs[k].rgb;
      port.quantized = notes && notes->inputs[k].scale > 0;
      port.at_most = tensor->dynamic;
      places[index] = static_cast<int>(declared.graph->inputs().size());
      declared.graph->add_input(real_type(*tensor));
    }
  }
  for (const int index : method_->outputs) {
    const size_t k = declared.outputs.size();
    Port& port = declared.outputs.emplace_back(Port{notes ? notes->outputs[k].name : fmt::format("output_{}", k)});
    const std::optional<Literal> stored = as_literal(method_->values[index]);
    if (!is_kernel_result(*method_, index))
      port.literal = stored;
    else if (places.contains(index))
      port.updates = places[index];
    else
      port.scalar = stored.has_value();
  }
  return declared;
}

}  // namespace ptec::inline runtime

#include "api/verifying/weights.h"

#include <algorithm>

#include "api/compiling/lower.h"
#include "api/compiling/targets.h"
#include "api/loading/load.h"
#include "api/verifying/judge.h"
#include "formats/xnn.h"

namespace ptec {
namespace {

struct WeightUse {
  pte::Blob blob;
  int64_t count;  // Of its elements.
  Origin layer;
};

// A method as its weights, and an outline of all that decides their form.
class Layout {
 public:
  Layout(const pte::Program& program, const pte::Method& method) : program_(program), method_(method) {
    for (int at = 0; at < std::ssize(method.instructions); ++at) {
      if (const auto* kernel = std::get_if<pte::KernelCall>(&method.instructions[at])) {
        outline.push_back(kernel->full_name());
        for (const int index : kernel->args) add_argument(index, origin(&pte::Notes::instructions, at));
      } else if (const auto* call = std::get_if<pte::DelegateCall>(&method.instructions[at])) {
        add_payload(*call);
      }
    }
  }

  std::vector<WeightUse> uses;
  std::vector<std::string> outline;

 private:
  Origin origin(const std::map<int, pte::Notes::Layer> pte::Notes::* layers, int64_t key) const {
    const pte::Notes::Layer* layer = method_.notes ? pte::layer_at(*method_.notes.*layers, key) : nullptr;
    return layer ? Origin{printable(layer->module), layer->op} : Origin{};
  }

  void add_argument(int index, const Origin& layer) {
    const auto* tensor = std::get_if<pte::Tensor>(&method_.values[index]);
    if (!tensor || !tensor->blob || tensor->offset) return;
    uses.push_back({program_.blobs[*tensor->blob], product(tensor->sizes), layer});
    outline.push_back(fmt::format("argument {}[{}] of {}", tensor->dtype, join(tensor->sizes), layer.module));
  }

  pte::Blob blob_of(const xnn::Data& data, const pte::Delegate& delegate) const {
    if (!data.key.empty()) {
      if (!program_.named.contains(data.key)) throw pte::missing_key(data.key);
      return program_.blobs[program_.named.at(data.key)];
    }
    if (delegate.embedded.empty()) return {data.size, [bytes = data.bytes] { return bytes; }};
    // Until it is written, a payload has only the room for these.
    return program_.blobs[delegate.embedded.at(data.bytes.data() - delegate.payload.data())];
  }

  void add_payload(const pte::DelegateCall& call) {
    const pte::Delegate& delegate = method_.delegates[call.delegate];
    const xnn::Graph graph = xnn::read(delegate.payload);
    std::map<int, int> arguments;  // The method's value for each of the payload's inputs.
    for (size_t k = 0; k < std::min(graph.inputs.size(), call.inputs.size()); ++k)
      arguments[graph.inputs[k]] = call.inputs[k];
    for (const xnn::Node& node : graph.nodes) {
      const Origin layer = origin(&pte::Notes::handles, node.debug_handle);
      outline.push_back(fmt::format("node {} with flags {}", static_cast<int>(node.kind), node.flags));
      for (const int input : node.inputs) {
        const xnn::Value& value = graph.values[input];
        outline.push_back(
            fmt::format("value {}[{}] of {}", static_cast<int>(value.datatype), join(value.dims), layer.module));
        if (arguments.contains(input)) add_argument(arguments[input], layer);
        for (const std::optional<xnn::Data>& data : {value.constant, value.scales})
          if (data) uses.push_back({blob_of(*data, delegate), product(value.dims), layer});
      }
    }
  }

  const pte::Program& program_;
  const pte::Method& method_;
};

pte::Program compile_again(const std::string& model, const StoredProgram& stored, const LoadOptions& given) {
  const pte::Method& like = stored.method();
  LoadOptions load = given;
  load.drop_checks = like.notes->unchecked;
  if (like.notes->scheme == "fp16") load.dtype = "f16";
  CompileOptions options{.backend = like.delegates.empty() ? "portable" : "xnnpack",
                         .load = load,
                         .channels_last_io = like.notes->channels_last};
  options.runtime = like.notes->runtime;
  options.weights = stored.weights_path();  // Nothing is written there, but it decides the form of f16 weights.
  const Targets targets(options);
  Method method = load_method(model, load);
  ProgramBuilder builder;
  prepare(method, options, targets);
  lower(method, like.name, options, targets, builder);
  return std::move(builder.program);
}

// Those of `wanted` whose bytes the same module does not use in `stored`.
std::vector<WeightUse> missing_from(const Layout& stored, const Layout& wanted) {
  std::multimap<std::pair<std::string, int64_t>, const pte::Blob*> unmatched;
  for (const WeightUse& use : stored.uses) unmatched.emplace(std::pair(use.layer.module, use.count), &use.blob);
  std::vector<WeightUse> missing;
  for (const WeightUse& use : wanted.uses) {
    const Bytes right = use.blob.load();
    const auto [first, last] = unmatched.equal_range({use.layer.module, use.count});
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      const Bytes bytes = entry.second->load();
      const bool same = bytes.text().starts_with(right.text());  // A stored blob may have padding.
      bytes.release();
      return same;
    });
    right.release();
    if (found == last)
      missing.push_back(use);
    else
      unmatched.erase(found);
  }
  return missing;
}

}  // namespace

WeightComparison compare_weights(const std::string& model, const StoredProgram& program, const LoadOptions& options) {
  const pte::Method& method = program.method();
  if (!method.notes) return {.reason = "another compiler wrote the program, and lays them out in its own way"};
  if (is_sealed(method)) return {.reason = "those for the NPU are inside Qualcomm's binary"};
  if (quantizes({.scheme = method.notes->scheme}))
    return {.reason = fmt::format("the program was quantized as {}", method.notes->scheme)};
  try {
    const pte::Program twin = compile_again(model, program, options);
    const Layout wanted(twin, twin.methods[0]), stored(program.program(), method);
    const std::vector<WeightUse> missing = missing_from(stored, wanted);
    if (missing.empty()) return {Verification::Weights::equal};
    if (wanted.outline == stored.outline)
      return {.verdict = Verification::Weights::different, .layer = missing[0].layer};
    return {.reason =
                fmt::format("the program is not laid out as ptec would compile this export now, and holds {} of {} "
                            "in the same form; it was compiled with other options, or by another release",
                            wanted.uses.size() - missing.size(), counted(std::ssize(wanted.uses), "constant"))};
  } catch (const Error& error) {
    return {.reason = "that takes a compile with the same options, and with these it stops: " + error.message};
  }
}

}  // namespace ptec

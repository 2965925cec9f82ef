#include "api/verifying/changed_weight.h"

#include <algorithm>

#include "api/compiling/lower.h"
#include "api/loading/load.h"
#include "api/verifying/judge.h"
#include "formats/xnn.h"

namespace ptec {
namespace {

// A weight, and what its use looks like from outside.
struct WeightUse {
  const pte::Blob* blob;
  Ints sizes;
  Origin layer;
};

std::vector<WeightUse> weight_uses(const pte::Program& program, const pte::Method& method) {
  std::vector<WeightUse> uses;
  for (int at = 0; at < std::ssize(method.instructions); ++at) {
    const auto* kernel = std::get_if<pte::KernelCall>(&method.instructions[at]);
    const auto* call = std::get_if<pte::DelegateCall>(&method.instructions[at]);
    const auto origin = [](const std::map<int, pte::Notes::Layer>& layers, int64_t key) {
      const pte::Notes::Layer* layer = pte::layer_at(layers, key);
      return layer ? Origin{layer->module, layer->op} : Origin{};
    };
    for (const int index : kernel ? kernel->args : call ? call->inputs : std::vector<int>{})
      if (const auto* tensor = std::get_if<pte::Tensor>(&method.values[index]);
          tensor && tensor->blob && !tensor->offset)
        uses.push_back({&program.blobs[*tensor->blob], tensor->sizes, origin(method.notes->instructions, at)});
    if (!call) continue;
    const xnn::Graph graph = xnn::read(method.delegates[call->delegate].payload);
    for (const xnn::Node& node : graph.nodes)
      for (const int input : node.inputs)
        for (const std::optional<xnn::Data>& data : {graph.values[input].constant, graph.values[input].scales})
          if (data && program.named.contains(data->key))
            uses.push_back({&program.blobs[program.named.at(data->key)], graph.values[input].dims,
                            origin(method.notes->handles, node.debug_handle)});
  }
  return uses;
}

pte::Program compile_again(const std::string& model, const pte::Method& like, const LoadOptions& load) {
  const CompileOptions options{.backend = like.delegates.empty() ? "portable" : "xnnpack",
                               .load = load,
                               .channels_last_io = like.notes->channels_last};
  const Targets targets(options);
  Method method = load_method(model, load);
  ProgramBuilder builder;
  prepare(method, options, targets);
  lower(method, like.name, options, targets, builder);
  return std::move(builder.program);
}

}  // namespace

std::optional<Origin> changed_weight(const std::string& model, const StoredProgram& program,
                                     const LoadOptions& options) {
  const pte::Method& method = program.method();
  if (!method.notes || !method.notes->scheme.empty() || is_sealed(method)) return std::nullopt;
  pte::Program twin;
  try {
    twin = compile_again(model, method, options);
  } catch (const Error&) {
    return std::nullopt;  // It was compiled with options that are not known here.
  }
  const std::vector<WeightUse> wanted = weight_uses(twin, twin.methods[0]),
                               found = weight_uses(program.program(), method);
  const auto alike = [](const WeightUse& a, const WeightUse& b) {
    return a.sizes == b.sizes && a.blob->size <= b.blob->size && printable(a.layer.module) == b.layer.module;
  };
  if (twin.methods[0].instructions.size() != method.instructions.size() || !std::ranges::equal(wanted, found, alike))
    return std::nullopt;
  for (size_t k = 0; k < wanted.size(); ++k) {
    const Bytes right = wanted[k].blob->load(), stored = found[k].blob->load();
    if (!stored.text().starts_with(right.text())) return wanted[k].layer;
    right.release();
    stored.release();
  }
  return std::nullopt;
}

}  // namespace ptec

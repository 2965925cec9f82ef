#include "compiler/describe.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "backends/quantized.h"
#include "backends/registry.h"
#include "ops/check.h"
#include "ops/control.h"
#include "ops/quantize.h"
#include "passes/memory_plan.h"
#include "report/layers.h"

namespace ptec::inline compiler {
namespace {

std::vector<Node*> without_constants(const Graph& graph) {
  std::vector<Node*> nodes = graph.nodes();
  std::erase_if(nodes, [](const Node* node) { return node->as<Constant>() != nullptr; });
  return nodes;
}

// Whether a node that is in no partition costs a kernel call.
bool is_work(const Node& node) { return !node.as<Constant>() && !is_structural(node) && !is_alias(node); }

// The memory that a delegate needs if it plans as well as we would. Time counts the nodes that are not constants.
std::vector<Lifetime> intermediates(const Graph& body) {
  std::vector<int> position(body.node_limit());
  const std::vector<Node*> nodes = without_constants(body);
  for (int k = 0; k < nodes.size(); ++k) position[nodes[k]->id()] = k;
  std::vector<Lifetime> lifetimes;
  for (const Node* node : nodes)
    for (const Value x : node->outputs()) {
      if (std::ranges::any_of(x.uses(), [&](const Use& use) { return body.is_return(*use.node); })) continue;
      Lifetime& life =
          lifetimes.emplace_back(Lifetime{x.type().largest_bytes(), position[node->id()], position[node->id()]});
      for (const Use& use : x.uses()) life.last = std::max(life.last, position[use.node->id()]);
    }
  return lifetimes;
}

// The bytes in use at each time before `end`.
std::vector<uint64_t> live_bytes(const std::vector<Lifetime>& lifetimes, size_t end) {
  std::vector<uint64_t> bytes(end + 2);
  for (const Lifetime& life : lifetimes) {
    bytes[life.first] += life.size;
    bytes[life.last + 1] -= life.size;
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

std::string kind_of(const Op& op) {
  if (const auto* unary = op.as<Unary>()) return std::string(to_string(unary->fn));
  if (const auto* binary = op.as<Binary>()) return std::string(to_string(binary->fn));
  if (const auto* fused = op.as<Quantized>()) return "quantized " + kind_of(fused->inner);
  return std::string(op.info().name);
}

class Lister {
 public:
  Lister(const Emitted& emitted, const ProgramBuilder& builder, const std::vector<const Backend*>& chain,
         size_t earlier_blobs)
      : builder_(builder),
        chosen_(*chain.front()),
        kernels_(chain.back()->name),
        method_(builder.program.methods.back()),
        planned_(live_bytes(emitted.buffers, method_.instructions.size())),
        counted_(earlier_blobs, true) {
    counted_.resize(builder.program.blobs.size());
    for (const Emitted::Code& code : emitted.nodes) {
      if (const auto* part = code.node->as<Partition>())
        add_partition(*part, code);
      else if (is_work(*code.node))
        add_kernel(code);
    }
  }

  std::vector<MethodReport::Op> ops;

 private:
  MethodReport::Op& add(const Node& node, const std::string& backend, const Emitted::Code& code) {
    MethodReport::Op& op = ops.emplace_back();
    op = {layer_of(node.origin()), backend, kind_of(node.op())};
    if (!node.outputs().empty()) op.type = to_string(Type{node.output().dtype(), node.output().shape()});
    op.planned_bytes = *std::max_element(planned_.begin() + code.first, planned_.begin() + code.end);
    return op;
  }

  // The blob's size, the first time.
  uint64_t count(int blob) {
    if (counted_[blob]) return 0;
    counted_[blob] = true;
    return builder_.program.blobs[blob].size;
  }

  uint64_t count_value(int index) {
    if (index < 0) return 0;
    const pte::Value& value = method_.values[index];
    if (const auto* tensor = std::get_if<pte::Tensor>(&value))
      return tensor->blob && !tensor->offset ? count(*tensor->blob) : 0;
    const auto* list = std::get_if<pte::TensorList>(&value);
    const auto* optional = std::get_if<pte::OptionalTensorList>(&value);
    uint64_t bytes = 0;
    if (list || optional)
      for (const int item : list ? list->items : optional->items) bytes += count_value(item);
    return bytes;
  }

  void add_kernel(const Emitted::Code& code) {
    MethodReport::Op& op = add(*code.node, kernels_, code);
    for (int at = code.first; at < code.end; ++at)
      if (const auto* call = std::get_if<pte::KernelCall>(&method_.instructions[at]))
        for (const int argument : call->args) op.weight_bytes += count_value(argument);
  }

  void add_partition(const Partition& part, const Emitted::Code& code) {
    const auto& call = std::get<pte::DelegateCall>(method_.instructions[code.end - 1]);
    const std::vector<Node*> nodes = without_constants(*part.body);
    const pte::Delegate& delegate = method_.delegates[call.delegate];
    const std::optional<std::vector<PayloadOp>> outline = outline_of(delegate);
    const std::vector<uint64_t> inside =
        live_bytes(outline ? intermediates(*part.body) : std::vector<Lifetime>(), nodes.size());
    for (size_t k = 0; k < nodes.size(); ++k) {
      MethodReport::Op& op = add(*nodes[k], part.backend, code);
      op.call = call.delegate + 1;
      op.workspace_bytes = inside[k];
      if (chosen_.cost && part.backend == chosen_.name) op.cost = chosen_.cost(*nodes[k]);
      if (!outline) op.weight_bytes = estimated_weights(*nodes[k]);
    }
    if (outline) count_payload_weights(call, *outline, std::span(ops).last(nodes.size()));
  }

  int blob_of(const PayloadOp::Data& data, const pte::Delegate& delegate) const {
    if (!data.key.empty()) return builder_.program.named.at(data.key);
    return delegate.embedded.at(data.bytes.data() - delegate.payload.data());
  }

  // The payload knows what was stored, packed and with its scales, and its debug handles rise with the ops.
  void count_payload_weights(const pte::DelegateCall& call, const std::vector<PayloadOp>& outline,
                             std::span<MethodReport::Op> rest) {
    const pte::Delegate& delegate = method_.delegates[call.delegate];
    uint32_t handle = 0;
    MethodReport::Op* owner = nullptr;
    for (const PayloadOp& node : outline) {
      if (std::exchange(handle, node.debug_handle) != node.debug_handle) {
        const Origin& origin = builder_.layers.at(handle - 1);
        const auto found = std::ranges::find_if(rest, [&](const MethodReport::Op& op) {
          return op.layer.module == origin.module && op.layer.op == origin.op && op.layer.source == origin.source;
        });
        if (found != rest.end()) {
          owner = &*found;
          rest = {found + 1, rest.end()};
        }
      }
      if (!owner) continue;
      for (const PayloadOp::Operand& operand : node.operands) {
        if (operand.argument) owner->weight_bytes += count_value(call.inputs[*operand.argument]);
        for (const PayloadOp::Data& data : operand.data) owner->weight_bytes += count(blob_of(data, delegate));
      }
    }
  }

  // For a payload that is opaque. Its floats are taken to be halves.
  uint64_t estimated_weights(const Node& node) {
    uint64_t bytes = 0;
    for (const Value x : node.inputs()) {
      if (!x || !x.constant() || !estimated_.insert(x.constant()->hash()).second) continue;
      const Type& type = quantized_source(x) ? quantized_source(x)->type() : x.type();
      bytes += is_float(type.dtype) ? type.largest_bytes() / byte_size(type.dtype) * 2
                                    : type.largest_bytes() / (type.encoding && is_4_bit(type) ? 2 : 1);
    }
    return bytes;
  }

  const ProgramBuilder& builder_;
  const Backend& chosen_;
  std::string kernels_;  // The name of their backend.
  const pte::Method& method_;
  std::vector<uint64_t> planned_;  // At each instruction.
  std::vector<bool> counted_;      // For each blob.
  std::set<uint64_t> estimated_;
};

}  // namespace

void list_fallbacks(const Graph& graph, const Backend& backend, MethodReport& report) {
  const std::vector<bool> checking = serves_only_checks(graph);
  for (const Node* node : graph.nodes()) {
    if (!is_work(*node) || node->placement() == Placement::on_host || checking[node->id()]) continue;
    // One reason for a whole layer says more than one for each of its pieces.
    const std::optional<Error> refusal =
        node->placement() == Placement::on_cpu ? Error("{}", node->origin().placement.reason) : backend.refusal(*node);
    report.fallbacks.push_back(
        {layer_of(node->origin()),
         refusal ? refusal->message : "it is too small to pay for a call, or part of an op that was refused"});
  }
}

void name_backends(const std::vector<const Backend*>& chain, const pte::Program& program, Report& report) {
  for (const Backend* backend : chain) {
    report.backends.emplace_back(backend->name);
    const DelegateCodec* codec = find_backend(backend->name).codec;
    if (report.workspace_backend.empty() && codec && !codec->is_emulated()) report.workspace_backend = backend->name;
  }
  for (const pte::Method& method : program.methods)
    for (const pte::Delegate& delegate : method.delegates)
      if (const std::string_view library = backend_of(delegate)->library; !library.empty()) report.library = library;
}

void count_ops(const Graph& graph, const std::vector<const Backend*>& chain, MethodReport& report) {
  for (const Node* node : graph.nodes()) {
    report.kernel_ops += is_work(*node);
    const auto* part = node->as<Partition>();
    if (!part) continue;
    const bool own = part->backend == chain.front()->name;
    ++(own ? report.delegate_calls : report.fallback_calls);
    (own ? report.delegated_ops : report.fallback_ops) +=
        std::ranges::count_if(part->body->nodes(), [](const Node* inner) { return !inner->as<Constant>(); });
    if (!find_backend(part->backend).codec->is_emulated())
      report.workspace_bytes = std::max(report.workspace_bytes, plan_memory(intermediates(*part->body)).size);
  }
}

std::vector<MethodReport::Op> list_ops(const Emitted& emitted, const ProgramBuilder& builder,
                                       const std::vector<const Backend*>& chain, size_t earlier_blobs) {
  return std::move(Lister(emitted, builder, chain, earlier_blobs).ops);
}

}  // namespace ptec::inline compiler

#include "api/compiling/lower.h"

#include <algorithm>

#include "api/compiling/op_list.h"
#include "backends/emit.h"
#include "backends/legalize.h"
#include "backends/partition.h"
#include "backends/portable/portable.h"
#include "backends/qnn/lowerings.h"
#include "backends/quantized.h"
#include "ops/control.h"
#include "ops/resize.h"
#include "passes/cached_attention.h"
#include "passes/memory_plan.h"
#include "passes/passes.h"
#include "passes/retype_io.h"

namespace ptec {
namespace {

// A program's memory is planned ahead, so every size in it needs a bound.
void require_bounds(const Method& method) {
  std::map<std::string, std::string> flags, places;
  const auto look = [&](Value x, const Port* input) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.size(axis).upper() != Size::unbounded) continue;
      for (const Atom* symbol : x.size(axis).symbols()) {
        if (symbol->upper != Size::unbounded) continue;
        const bool direct = input && x.size(axis).linear_symbol();
        flags.emplace(symbol->text,
                      fmt::format("--bound {}=N", direct ? fmt::format("{}:{}", input->name, axis) : symbol->text));
        places.emplace(symbol->text, input ? fmt::format("axis {} of input {}", axis, input->name)
                                           : fmt::format("the size {} in {}", symbol->text, x.producer().origin()));
      }
    }
  };
  const std::vector<const Port*> ports = tensor_ports(method.inputs);
  for (size_t k = 0; k < ports.size(); ++k) look(method.graph->inputs()[k], ports[k]);
  for_each_graph(*method.graph, [&](const Graph& graph) {
    for (const Node* node : graph.nodes())
      for (const Value x : node->outputs()) look(x, nullptr);
  });
  if (flags.empty()) return;
  const auto listed = [](const auto& map, std::string_view separator) {
    std::vector<std::string> items;
    for (const auto& item : map) items.push_back(item.second);
    return join(items, separator);
  };
  throw Error("there is no upper bound for {}, so memory cannot be planned", listed(places, ", or for "))
      .help("add {}, where N is the largest size that you will use", listed(flags, " "));
}

void check_pass_names(const DebugOptions& debug) {
  std::vector<std::string> names = pass_names();
  const auto check = [&](const std::vector<std::string>& given, const char* verb) {
    for (const std::string& name : given)
      if (std::ranges::find(names, name) == names.end())
        throw Error("there is no pass called {} to {}", name, verb).help("choose from {}", join(names));
  };
  check(debug.skip, "skip");
  names.insert(names.end(), {"prepare", "trim-attention", "split-lookups", "legalize", "fuse-quantized", "partition",
                             "legalize-portable", "all"});
  check(debug.dump, "dump after");
}

void require_fixed_sizes(const Method& method) {
  std::vector<std::string> names, flags;
  const std::vector<const Port*> ports = tensor_ports(method.inputs);
  for (size_t k = 0; k < ports.size(); ++k) {
    Shape shape = method.graph->inputs()[k].shape();
    if (is_static(shape)) continue;
    if (k < method.example_inputs.size()) shape = method.example_inputs[k].type().shape;
    names.push_back(ports[k]->name);
    flags.push_back(fmt::format("--shape {}={}", ports[k]->name, join(shape, ",")));
  }
  if (!flags.empty())
    throw Error("the NPU needs fixed sizes, and those of {} vary", join(names))
        .help("add {}; repeat that for more sizes, each of which becomes a method", join(flags, " "));
}

Value bicubic_as_bilinear(const Node& node, const Resize& op) {
  if (op.mode != Resize::cubic) return {};
  return add_op(Resize{Resize::linear, op.sizes, op.align_corners, op.channels_last}, node.inputs());
}

PassOptions pass_options(const DebugOptions& debug) {
  return {debug.skip, debug.dump, debug.verify_each, debug.time, debug.log};
}

bool run_pass(Graph& top, std::string_view name, const PassOptions& options, const std::function<bool(Graph&)>& pass) {
  bool changed = false;
  run_passes(top, {{name, {}, [&](Graph& graph) { return changed |= pass(graph); }}}, options);
  return changed;
}

void legalize(Graph& top, const Backend& backend, const PassOptions& options) {
  const bool changed = run_pass(top, "legalize", options,
                                [&](Graph& graph) { return legalize_for(graph, backend, portable::backend()); });
  // Each op was split alone, so its permutes are not yet cancelled, nor its masks shared.
  if (changed) optimize(top, options);
}

// Gives the backend what it takes of the nodes that are in no partition yet.
void delegate(Graph& top, const Backend& backend, const PassOptions& options) {
  const auto fuse = [&] {
    run_pass(top, "fuse-quantized", options, [&](Graph& graph) { return fuse_quantized(graph, backend); });
  };
  // A backend with a draft has been legalized for by that. Its own verdict on a node depends on the fusing.
  if (backend.draft) fuse();
  legalize(top, backend, options);
  if (!backend.draft) fuse();
  run_pass(top, "partition", options, [&](Graph& graph) { return partition(graph, backend); });
}

void list_fallbacks(const Graph& graph, const Backend& backend, MethodReport& report) {
  for (const Node* node : graph.nodes()) {
    if (!is_work(*node) || node->origin().op == qnn::host_work) continue;
    const std::optional<Error> refusal = backend.refusal(*node);
    const Origin& origin = node->origin();
    report.fallbacks.push_back(
        {{origin.module, origin.op, origin.source},
         refusal ? refusal->message : "it is too small to pay for a call, or part of an op that was refused"});
  }
}

void count_ops(const Graph& graph, const Backend& chosen, MethodReport& report) {
  for (const Node* node : graph.nodes()) {
    report.kernel_ops += is_work(*node);
    const auto* part = node->as<Partition>();
    if (!part) continue;
    const bool own = part->backend == chosen.name;
    ++(own ? report.delegate_calls : report.fallback_calls);
    (own ? report.delegated_ops : report.fallback_ops) +=
        std::ranges::count_if(part->body->nodes(), [](const Node* inner) { return !inner->as<Constant>(); });
    if (part->backend == "xnnpack")
      report.workspace_bytes = std::max(report.workspace_bytes, plan_memory(intermediates(*part->body)).size);
  }
}

std::vector<MethodReport::Port> describe_ports(const Method& method) {
  std::vector<MethodReport::Port> ports;
  for (const bool input : {true, false}) {
    const Values& values = input ? method.graph->inputs() : method.graph->outputs();
    for (size_t k = 0; k < values.size(); ++k) {
      const Type& type = values[k].type();
      ports.push_back({tensor_ports(input ? method.inputs : method.outputs)[k]->name,
                       std::string(to_string(type.dtype)), input, type.largest(),
                       type.encoding ? type.encoding->scales[0] : 0,
                       type.encoding ? type.encoding->zero_points[0] : 0});
    }
  }
  return ports;
}

}  // namespace

void prepare(Method& method, const CompileOptions& options, const Targets& targets) {
  check_pass_names(options.debug);
  if (targets.npu()) require_fixed_sizes(method);
  Graph& top = *method.graph;
  if (options.bicubic_as_bilinear)
    for_each_graph(top, [](Graph& graph) { rewrite(graph, {rule(bicubic_as_bilinear)}); });
  const Backend* draft = targets.chosen().draft;
  if (!draft) return;
  // Its pieces run in integers too, so an op is split before calibration.
  const PassOptions passes = pass_options(options.debug);
  optimize(top, passes);
  if (run_pass(top, "prepare", passes, draft->prepare)) optimize(top, passes);
  legalize(top, *draft, passes);
}

MethodReport lower(Method& method, const std::string& name, const CompileOptions& options, const Targets& targets,
                   ProgramBuilder& builder) {
  const Backend& backend = targets.chosen();
  const PassOptions passes = pass_options(options.debug);
  Graph& top = *method.graph;
  if (options.channels_last_io) channels_last_io(method);
  expose_input_layouts(method);
  optimize(top, passes);
  require_bounds(method);
  MethodReport report{name};
  // A library that does not load is no reason to refuse a node.
  if (targets.npu()) targets.npu()->compiler().version();
  if (options.uint8_io) uint8_io(method);
  if (options.uint8_io || options.channels_last_io) report.ports = describe_ports(method);
  if (options.uint8_io &&
      std::ranges::none_of(report.ports, [](const MethodReport::Port& port) { return port.scale > 0; }))
    throw Error("none of its inputs and outputs is quantized, so none can be bytes")
        .help("add --quantize, or leave --io uint8 out");
  // The NPU's sizes are fixed.
  const bool trimmed = !targets.npu() && run_pass(top, "trim-attention", passes, trim_attention);
  const bool split = run_pass(top, "split-lookups", passes, split_quantized_lookups) && backend.emit;
  if (split || trimmed) optimize(top, passes);
  for (const Backend* next : targets.chain()) {
    if (!next->emit) break;
    delegate(top, *next, passes);
    if (next == &backend) for_each_graph(top, [&](const Graph& graph) { list_fallbacks(graph, backend, report); });
  }
  run_pass(top, "legalize-portable", passes, [](Graph& graph) { return legalize_fully(graph, portable::backend()); });
  for_each_graph(top, [&](const Graph& graph) { count_ops(graph, backend, report); });
  if (options.require_full && !report.fallbacks.empty()) {
    std::vector<std::pair<Origin, Error>> left;
    for (const auto& [layer, reason] : report.fallbacks)
      left.emplace_back(
          Origin{layer.module, layer.op, layer.source},
          Error("{}", reason)
              .help("drop --require-full to let {} run them", targets.npu() ? "the CPU" : "the runtime's own kernels"));
    throw summarize(left, fmt::format("{} does not take", backend.name));
  }
  builder.expanded_bytes = 0;
  const size_t earlier_blobs = builder.program.blobs.size();
  const Emitted emitted = emit(method, name, {portable::plan, targets.chain()}, builder);
  if (options.list_ops) report.ops = list_ops(emitted, builder, earlier_blobs);
  report.expanded_bytes = builder.expanded_bytes;
  report.arena_bytes = builder.program.methods.back().arena_size;
  return report;
}

}  // namespace ptec

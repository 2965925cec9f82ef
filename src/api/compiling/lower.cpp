#include "api/compiling/lower.h"

#include <algorithm>

#include "api/compiling/describe.h"
#include "api/compiling/sizes.h"
#include "api/results.h"
#include "backends/emit.h"
#include "backends/legalize.h"
#include "backends/partition.h"
#include "backends/portable/portable.h"
#include "backends/quantized.h"
#include "ops/resize.h"
#include "passes/cached_attention.h"
#include "passes/passes.h"
#include "passes/placement.h"
#include "passes/retype_io.h"
#include "quant/npu/epsilons.h"

namespace ptec {
namespace {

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

}  // namespace

void prepare(Method& method, const CompileOptions& options, const Targets& targets) {
  check_pass_names(options.debug);
  if (targets.npu()) require_fixed_sizes(method);
  Graph& top = *method.graph;
  if (options.bicubic_as_bilinear)
    for_each_graph(top, [](Graph& graph) { rewrite(graph, {rule(bicubic_as_bilinear)}); });
  if (targets.chosen().draft) optimize(top, pass_options(options.debug));
}

void legalize_for_draft(Method& method, const CompileOptions& options, const Targets& targets) {
  const Backend& draft = *targets.chosen().draft;
  const PassOptions passes = pass_options(options.debug);
  if (run_pass(*method.graph, "prepare", passes, draft.prepare)) optimize(*method.graph, passes);
  legalize(*method.graph, draft, passes);
}

MethodReport lower(Method& method, const std::string& name, const CompileOptions& options, const Targets& targets,
                   ProgramBuilder& builder) {
  const Backend& backend = targets.chosen();
  const PassOptions passes = pass_options(options.debug);
  Graph& top = *method.graph;
  if (targets.npu()) for_each_graph(top, keep_divisors_from_zero);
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
  if (targets.npu()) spread_placement(top);
  for (const Backend* next : targets.chain()) {
    if (!next->emit) break;
    delegate(top, *next, passes);
    if (next == &backend) for_each_graph(top, [&](const Graph& graph) { list_fallbacks(graph, backend, report); });
  }
  run_pass(top, "legalize-portable", passes, [](Graph& graph) { return legalize_fully(graph, portable::backend()); });
  for_each_graph(top, [&](const Graph& graph) { count_ops(graph, backend, report); });
  if (options.require_full && !report.fallbacks.empty())
    throw summarize(as_refusals(report.fallbacks), fmt::format("{} does not take", backend.name))
        .help("drop --require-full to let {} run them", targets.npu() ? "the CPU" : "the runtime's own kernels");
  builder.expanded_bytes = 0;
  builder.runtime = targets.runtime();
  builder.f32_filters |= !options.weights.empty();
  const size_t earlier_blobs = builder.program.blobs.size();
  const Emitted emitted = emit(method, name, {portable::plan, targets.chain()}, builder);
  if (options.list_ops) report.ops = list_ops(emitted, builder, earlier_blobs);
  report.expanded_bytes = builder.expanded_bytes;
  report.arena_bytes = builder.program.methods.back().arena_size;
  return report;
}

}  // namespace ptec

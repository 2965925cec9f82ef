#include "compiler/lower.h"

#include <algorithm>

#include "backends/emit.h"
#include "compiler/describe.h"
#include "compiler/sizes.h"
#include "passes/retype_io.h"
#include "report/layers.h"
#include "runtime/describe_ports.h"

namespace ptec::inline compiler {
namespace {

// Makes the quantized ones bytes, if asked. Lists them all if any is now in another form than the export's.
std::vector<MethodReport::Port> retype_ports(Method& method, const CompileOptions& options) {
  if (!options.uint8_io && !options.channels_last_io && !options.rgb_io) return {};
  if (options.uint8_io) uint8_io(method);
  std::vector<MethodReport::Port> ports = describe_ports(method);
  if (options.uint8_io && std::ranges::none_of(ports, [](const MethodReport::Port& port) { return port.scale > 0; }))
    throw Error("none of its inputs and outputs is quantized, so none can be bytes")
        .help("add --quantize, or leave --io uint8 out");
  return ports;
}

void take_rgb(Method& method, const CompileOptions& options) {
  rgb_io(method, options.load.samples.folded.value());
  if (std::ranges::none_of(method.inputs, [](const Port& port) { return port.rgb.has_value(); }))
    throw Error("none of its inputs is a colour picture of floats, so none can be RGB bytes")
        .note("it takes {}", join(types_of(method.graph->inputs())))
        .help("leave --io rgb out");
}

}  // namespace

void prepare(Method& method, const Targets& targets) {
  if (targets.capabilities().fixed_sizes_only) require_fixed_sizes(method);
  targets.pipeline().run(Stage::substitute, *method.graph);
  if (targets.chosen().draft) targets.pipeline().run(Stage::simplify, *method.graph);
}

MethodReport lower(Method& method, const std::string& name, const CompileOptions& options, const Targets& targets,
                   ProgramBuilder& builder) {
  const Pipeline& pipeline = targets.pipeline();
  const Backend& backend = targets.chosen();
  Graph& top = *method.graph;
  pipeline.run(Stage::protect, top);
  if (options.rgb_io) take_rgb(method, options);
  if (options.channels_last_io) channels_last_io(method);
  expose_input_layouts(method);
  pipeline.run(Stage::simplify, top);
  require_bounds(method);
  // A library that does not load is no reason to refuse a node.
  targets.target().wait_until_ready();
  MethodReport report{.name = name, .ports = retype_ports(method, options)};
  pipeline.run(Stage::lower, top);
  for (int step = 0; step + 1 < std::ssize(targets.chain()); ++step) {
    pipeline.run(Stage::delegate, top, step);
    if (step == 0) for_each_graph(top, [&](const Graph& graph) { list_fallbacks(graph, backend, report); });
  }
  pipeline.run(Stage::finish, top);
  for_each_graph(top, [&](const Graph& graph) { count_ops(graph, targets.chain(), report); });
  if (options.require_full && !report.fallbacks.empty())
    throw summarize(as_refusals(report.fallbacks), fmt::format("{} does not take", backend.name))
        .help("drop --require-full to let {} run them",
              targets.chain().size() > 2 ? "the CPU" : "the runtime's own kernels");
  builder.expanded_bytes = 0;
  builder.runtime = targets.runtime();
  builder.f32_filters |= !options.weights.empty();
  const size_t earlier_blobs = builder.program.blobs.size();
  const Emitted emitted = emit(method, name, {targets.kernels().plan_kernels, targets.chain()}, builder);
  if (options.list_ops) report.ops = list_ops(emitted, builder, targets.chain(), earlier_blobs);
  report.cost_unit = backend.cost_unit;
  report.expanded_bytes = builder.expanded_bytes;
  report.arena_bytes = builder.program.methods.back().arena_size;
  return report;
}

}  // namespace ptec::inline compiler

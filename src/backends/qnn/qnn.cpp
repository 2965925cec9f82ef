#include "backends/qnn/qnn.h"

#include <algorithm>
#include <utility>

#include "backends/qnn/graph.h"
#include "backends/qnn/lowerings.h"
#include "backends/qnn/plan.h"
#include "backends/qnn/socs.h"
#include "backends/quantized.h"
#include "ir/text.h"
#include "ops/quantize.h"
#include "quant/schemes.h"
#include "report/layers.h"

namespace ptec::qnn {
namespace {

// Each failure costs a search and a new start. Past this many, the user had better choose.
constexpr size_t most_failures = 16;

// A context may hold the weights of each method apart, and Qualcomm's compiler takes ten times their size in memory.
constexpr uint64_t limit_over_weights = 8;

// Small constants differ from one method to another, and all have to be cut at the same layers to share weights.
uint64_t weight_bytes(const ptec::Node& node) {
  constexpr int64_t fewest_elements = 4096;
  uint64_t bytes = 0;
  for (const Value x : node.inputs()) {
    const int64_t count = x.constant() && x.rank() > 1 ? x.type().count().value() : 0;
    if (count < fewest_elements) continue;
    const Type& stored = quantized_source(x) ? quantized_source(x)->type() : x.type();
    bytes += stored.encoding && is_4_bit(stored) ? count / 2 : count * std::min(byte_size(stored.dtype), 2);
  }
  return bytes;
}

// What a failure is taken to depend on.
std::string kind_of(const ptec::Node& node) {
  std::string text = to_string(node.op());
  for (const Value x : node.inputs()) text += fmt::format(" {}{}", x.constant() ? "#" : "", x.type());
  return text;
}

}  // namespace

Target::Options Target::settle(const TargetOptions& given) {
  const NpuOptions& npu = given.npu;
  if (given.runtime_given && given.runtime < oldest_runtime)
    throw Error("programs for the NPU are not tested on ExecuTorch {}", given.runtime)
        .help("use {} or later, or another backend", oldest_runtime);
  require(npu.optimization >= 1 && npu.optimization <= 3, "the optimization level is 1, 2 or 3");
  const Soc soc = find_soc(npu.soc.empty() ? "SM8650" : npu.soc);
  const std::vector<std::string> modes = performance_modes();
  const auto mode = std::ranges::find(modes, npu.performance_mode);
  if (mode == modes.end())
    throw Error("there is no performance mode called {}", npu.performance_mode).help("choose one of {}", join(modes));
  return {.compiler = {.libraries = npu.libraries,
                       .soc = soc,
                       .fp16 = !given.quantized,
                       .optimization = npu.optimization,
                       .any_version = npu.any_version,
                       .share_weights = npu.share_weights && soc.arch >= 73},
          .performance_mode = static_cast<int>(mode - modes.begin()),
          .keep_cpu = npu.keep_cpu,
          .soc_assumed = npu.soc.empty(),
          .context_limit = static_cast<uint64_t>(npu.context_limit)};
}

Target::Target(const TargetOptions& options)
    : options_(settle(options)),
      rules_(encoding_rules(soc())),
      draft_{.name = "qnn",
             .check = [this](const ptec::Node& node) { draft_plan(node); },
             .lowerings = lowerings(),
             .emit =
                 [this](const ptec::Graph& body, ProgramBuilder& builder) {
                   builder.oldest_runtime = std::max(builder.oldest_runtime, oldest_runtime);
                   bodies_.push_back(&body);
                   return EmittedPartition{pte::Delegate{std::string(backend_id)}};
                 },
             .encodings = &rules_,
             .most_weight_bytes = options_.context_limit / limit_over_weights,
             .weight_bytes = weight_bytes,
             .puts_in_place = true,
             .half_floats = true},
      backend_(draft_),
      kept_(options_.keep_cpu.size()) {
  backend_.check = [this](const ptec::Node& node) { validate(node); };
  // A decoder is calibrated before its sizes are fixed.
  const auto takes = [this](const ptec::Node& node) {
    return draft_.takes(node) || (!node.outputs().empty() && !node.output().type().is_static());
  };
  rules_.npu = {takes, arithmetic_error};
  backend_.draft = &draft_;
}

void Target::add_passes(Pipeline& pipeline) const {
  pipeline.add(Stage::prepare,
               {.name = "prepare",
                .run = prepare,
                .before = {{"legalize", "that sees one node at a time, and would split what this looks for"}},
                .leaves_unsimplified = true});
}

Compiler& Target::compiler() {
  if (!compiler_) {
    Compiler::Options options = options_.compiler;
    options.libraries = find_libraries(options.libraries);
    compiler_ = std::make_unique<Compiler>(options);
  }
  return *compiler_;
}

Plan Target::draft_plan(const ptec::Node& node) {
  require(node.placement() < Placement::on_cpu, "{}", node.origin().placement.reason);
  for (size_t k = 0; k < kept_.size(); ++k) {
    const std::string& pattern = options_.keep_cpu[k];
    if (!matches_module(pattern, node.origin().module) && !matches_module(pattern, node.origin().op)) continue;
    kept_[k] = true;
    throw Error("--keep-cpu {} matches it", pattern);
  }
  if (const auto failure = failed_.empty() ? failed_.end() : failed_.find(kind_of(node)); failure != failed_.end())
    throw Error("{}", failure->second);
  return plan(node);
}

void Target::validate(const ptec::Node& node) {
  const Plan p = draft_plan(node);
  const auto is_float = [](const Tensor& tensor) {
    return tensor.type == Datatype::f32 || tensor.type == Datatype::f16;
  };
  for (const qnn::Node& step : p.nodes) {
    require(soc().fp16 || step.type.ends_with("uantize") || !is_float(p.tensors[step.outputs[0]]),
            "the NPU of {} has no fp16", soc().name);
    if (const std::optional<std::string> reason = compiler().validate(p.tensors, step)) throw Error("{}", *reason);
  }
}

// `what` is the compiler or the emulator.
void Target::avoid(const Fault& fault, std::string_view what) {
  const ptec::Node& culprit = *fault.node;
  const std::string reason = fmt::format("Qualcomm's {} fails on it: {}", what, fault.failure);
  if (failed_.size() == most_failures || !failed_.emplace(kind_of(culprit), reason).second)
    throw Error("Qualcomm's {} fails on {}: {}", what, culprit.origin(), fault.failure)
        .note("it had already failed on {} other kinds of op, which were moved to the CPU", failed_.size())
        .help("keep that part of the model off the NPU with --keep-cpu");
  faults_.push_back({layer_of(culprit.origin()), reason});
}

SelfCheck::Result Target::run(const ptec::Graph& top, const std::string& method, const Samples& samples) {
  CheckResult result = check_on_emulator(top, method, payloads_, samples, compiler());
  if (result.fault) avoid(*result.fault, "emulator");
  return {std::move(result.outputs), result.fault.has_value(), result.obstacle};
}

bool Target::finalize(pte::Program& program, Report& report) {
  std::optional<std::map<std::string, Estimate>> estimates = compile_partitions(program);
  if (!estimates) return false;
  for (MethodReport& method : report.methods) {
    const Estimate& own = (*estimates)[method.name];
    method.estimate = {.cycles = own.cycles,
                       .unmodelled_ops = own.unmodelled_ops,
                       .read_bytes = own.read_bytes,
                       .written_bytes = own.written_bytes,
                       .spilled_bytes = own.spilled_bytes};
  }
  report.npu = {.soc = soc().name,
                .qairt = compiler().version(),
                .assumed = options_.soc_assumed,
                .seconds = library_seconds_,
                .faults = faults_};
  return true;
}

std::optional<std::map<std::string, Estimate>> Target::compile_partitions(pte::Program& program) {
  if (const auto unused = std::ranges::find(kept_, false); unused != kept_.end())
    throw Error("no layer matches --keep-cpu {}", options_.keep_cpu[unused - kept_.begin()])
        .help("give a module's path, or an op such as aten.softmax; * stands for any text");
  // The runtime finds a graph by its method's name, so partition k of every method goes into binary k.
  struct Part {
    const std::string* method;
    pte::Delegate* delegate;
    const ptec::Graph* body;
  };
  std::vector<std::vector<Part>> binaries;
  const std::vector<const ptec::Graph*> bodies = std::exchange(bodies_, {});
  payloads_.clear();
  auto body = bodies.begin();
  for (pte::Method& method : program.methods) {
    size_t k = 0;
    for (pte::Delegate& delegate : method.delegates)
      if (delegate.backend == backend_id) {
        if (k == binaries.size()) binaries.emplace_back();
        binaries[k++].push_back({&method.name, &delegate, *body++});
      }
  }
  std::map<std::string, Estimate> estimates;
  for (int index = 0; index < std::ssize(binaries); ++index) {
    const std::vector<Part>& parts = binaries[index];
    std::vector<qnn::Graph> graphs;
    for (const Part& part : parts) graphs.push_back(graph_of(*part.body, *part.method));
    const Context context = compiler().build(graphs, index);
    if (!context.failure.empty()) {
      size_t k = 0;
      while (k + 1 < parts.size() && compiler().build({graphs[k]}).failure.empty()) ++k;
      const auto trial = [&](const Prefix& prefix) {
        return compiler().build({graph_of(*prefix.graph, "trial")}).failure;
      };
      avoid(find_fault(*parts[k].body, context.failure, trial), "compiler");
      return std::nullopt;
    }
    if (context.payload.size() > options_.context_limit)
      throw Error("the QNN context that starts at {} has {}, and a device loads at most {}",
                  parts[0].body->nodes().front()->origin(), human_bytes(context.payload.size()),
                  human_bytes(options_.context_limit))
          .note("it holds one partition of {}", counted(std::ssize(parts), "method"))
          .help(
              "quantize it further, compile its methods apart, or keep its largest layer off the NPU with --keep-cpu");
    library_seconds_ += context.seconds;
    const bool shares_weights = options_.compiler.share_weights && parts.size() > 1;
    const Bytes spec = write_compile_spec(
        {soc().id, soc().arch, soc().vtcm_mb, options_.performance_mode, options_.compiler.fp16, shares_weights});
    for (size_t k = 0; k < parts.size(); ++k) {
      payloads_[parts[k].body] = shares_weights ? Bytes() : context.payload;
      parts[k].delegate->payload = context.payload;
      parts[k].delegate->specs = {{std::string(compile_spec_key), spec}};
      for (uint64_t Estimate::* figure : {&Estimate::cycles, &Estimate::unmodelled_ops, &Estimate::read_bytes,
                                          &Estimate::written_bytes, &Estimate::spilled_bytes})
        estimates[*parts[k].method].*figure += context.estimates[k].*figure;
    }
  }
  return estimates;
}

}  // namespace ptec::qnn

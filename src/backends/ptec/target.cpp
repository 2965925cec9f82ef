// Our own engine as a backend, for apps that link its library.
#include "backends/ptec/codec.h"
#include "backends/ptec/write_payload.h"
#include "backends/registry.h"
#include "delegate/payload.h"
#include "engine/lower.h"
#include "engine/step_plan.h"
#include "engine/transposed_conv.h"
#include "quant/schemes.h"

namespace ptec::delegate {
namespace {

constexpr std::string_view fallback = "xnnpack";
// Earlier wheels have no libraries to build against.
constexpr Runtime oldest_runtime = Runtime::v1_5;

void check_node(const Node& node) {
  require(fits_payload(node.op()), "ptec's engine has no kernel for it");
  for (const Values* values : {&node.inputs(), &node.outputs()})
    for (const Value x : *values)
      if (const Encoding* e = x.type().encoding.get())
        require(e->block.empty() && std::isnormal(e->scales[0]) && e->scales[0] > 0,
                "ptec's engine needs one positive scale for a quantized value");
  if (runs_fast(node)) return;
  throw Error("ptec's engine has no kernel for this form of it, on {}", join(types_of(node.inputs())));
}

EmittedPartition emit_payload(const Graph& body, ProgramBuilder& builder) {
  builder.oldest_runtime = std::max(builder.oldest_runtime, oldest_runtime);
  return write_payload(body, builder);
}

// A scheme then means much the same on both, and what is left to the other is in a form that it takes.
EncodingRules rules_like(const EncodingRules& others) {
  EncodingRules rules = others;
  rules.refusal = [&others](const Node& layer, const Precision& precision) -> std::optional<std::string> {
    const auto* conv = layer.as<Conv>();
    if (conv && conv->transposed && !has_phases(*conv))
      return "ptec's engine has no quantized transposed convolution with groups or dilation";
    return others.refusal(layer, precision);
  };
  return rules;
}

class EngineTarget : public Target {
 public:
  explicit EngineTarget(const TargetOptions& options)
      : fallback_(find_backend(fallback).make_target({.is_chosen = false, .runtime = options.runtime})) {
    if (options.runtime_given && options.runtime < oldest_runtime)
      throw Error("the ptec backend needs ExecuTorch {} or later", oldest_runtime)
          .help("use --runtime {}, or another backend", oldest_runtime);
    if (options.group_size % kernels::int4_group != 0)
      throw Error("ptec's engine has no groups of {} weights", options.group_size)
          .help("make --group-size a multiple of {}", kernels::int4_group);
  }
  EngineTarget(const EngineTarget&) = delete;
  EngineTarget& operator=(const EngineTarget&) = delete;

  const Backend& backend() const override { return backend_; }
  Capabilities capabilities() const override { return {.skips_hidden_keys = true, .looks_up_quantized_rows = true}; }

 private:
  std::unique_ptr<Target> fallback_;
  EncodingRules rules_ = rules_like(*fallback_->backend().encodings);
  Backend backend_{.name = "ptec",
                   .check = check_node,
                   .lowerings = engine_lowerings(),
                   .emit = emit_payload,
                   .encodings = &rules_,
                   .puts_in_place = true};
};

const RegisteredBackend registration{{
    .name = "ptec",
    .place = 4,
    .fallback = fallback,
    .make_target = [](const TargetOptions& options) { return std::make_unique<EngineTarget>(options); },
    .schemes = [] { return scheme_names(false); },
    .delegate_id = backend_id,
    .codec = &payload_codec(),
    .library = library_name,
}};

}  // namespace
}  // namespace ptec::delegate

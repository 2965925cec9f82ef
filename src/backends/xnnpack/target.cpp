#include "backends/xnnpack/target.h"

#include "backends/xnnpack/conv_forms.h"
#include "backends/xnnpack/xnnpack.h"
#include "ops/conv.h"
#include "passes/resize_late.h"
#include "passes/split_attention.h"

namespace ptec::xnnpack {

TunedTarget::TunedTarget(const TargetOptions& options)
    : model_(cost_model(options.cpu)),
      weight_budget_(options.weight_budget),
      rules_(encoding_rules),
      backend_(xnnpack::backend(options.runtime)) {
  rules_.refusal = [this](const Node& layer, const Precision& precision) -> std::optional<std::string> {
    if (std::optional<std::string> reason = encoding_rules.refusal(layer, precision)) return reason;
    if (layer.as<Conv>() && model_.is_slower_in_bytes(layer)) return "XNNPACK does it far more quickly in float";
    return std::nullopt;
  };
  backend_.encodings = &rules_;
  backend_.cost = [this](const Node& node) { return model_.of(plan(node)); };
  backend_.cost_unit = model_.unit;
}

void TunedTarget::add_passes(Pipeline& pipeline) const {
  pipeline.add(Stage::lower, {.name = "resize-late", .run = resize_late, .takes_unsimplified = true});
  pipeline.add(Stage::lower, {.name = "split-attention",
                              .after = {{"trim-attention", "that looks for attention that reads a whole KV cache"}},
                              .run = split_attention,
                              .takes_unsimplified = true});
  pipeline.add(Stage::delegate,
               {.name = "choose-conv-forms",
                .after = {{"legalize", "convolutions are channels-last only then"},
                          {"fuse-quantized", "what is still a convolution then is done in float"}},
                .run = [this](Graph& graph) { return choose_conv_forms(graph, model_, weight_budget_); },
                .before = {{"partition", "that seals the graph"}}});
}

}  // namespace ptec::xnnpack

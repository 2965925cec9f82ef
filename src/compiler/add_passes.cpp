#include "compiler/add_passes.h"

#include "backends/legalize.h"
#include "backends/partition.h"
#include "backends/quantized.h"
#include "ops/resize.h"
#include "passes/cached_attention.h"
#include "passes/idle_experts.h"
#include "passes/masks.h"
#include "passes/placement.h"
#include "passes/settle_order.h"
#include "quant/npu/epsilons.h"

namespace ptec::inline compiler {
namespace {

Value bicubic_as_bilinear(const Node& node, const Resize& op) {
  if (op.mode != Resize::cubic) return {};
  return add_op(Resize{Resize::linear, op.sizes, op.align_corners, op.channels_last}, node.inputs());
}

// Each op is split alone, so its permutes are not yet cancelled, nor its masks shared.
Pass legalize_pass(const Backend& backend, const Backend& kernels) {
  return {.name = "legalize",
          .run = [&backend, &kernels](Graph& graph) { return legalize_for(graph, backend, kernels); },
          .leaves_unsimplified = true};
}

// Gives the backend what it takes of the nodes that are in no partition yet.
void add_delegation(Pipeline& pipeline, int step, const Backend& backend, const Backend& kernels) {
  Pass fuse{.name = "fuse-quantized", .run = [&backend](Graph& graph) { return fuse_quantized(graph, backend); }};
  if (backend.draft)
    fuse.before = {{"legalize", "the draft has split the ops already, and what is taken now depends on the fusing"}};
  else
    fuse.after = {{"legalize", "an op is in its final layout only then"}};
  pipeline.add(Stage::delegate, fuse, step);
  pipeline.add(Stage::delegate, legalize_pass(backend, kernels), step);
  pipeline.add(
      Stage::delegate,
      {.name = "partition",
       .after = {{"legalize", "it gathers only what the backend takes as it is"}, {"fuse-quantized", "likewise"}},
       .run =
           [&backend](Graph& graph) {
             settle_order(graph);
             return partition(graph, backend);
           }},
      step);
}

}  // namespace

void add_passes(Pipeline& pipeline, const CompileOptions& options, const std::vector<const Backend*>& chain,
                const Capabilities& chosen) {
  const Backend &first = *chain.front(), &kernels = *chain.back();
  if (options.bicubic_as_bilinear)
    pipeline.add(Stage::substitute, {.name = "bicubic-as-bilinear",
                                     .run = [](Graph& graph) { return rewrite(graph, {rule(bicubic_as_bilinear)}); }});
  if (first.draft) pipeline.add(Stage::prepare, legalize_pass(*first.draft, kernels));
  if (first.encodings && first.encodings->throughout)
    pipeline.add(Stage::calibrate, {.name = "separate-masks", .run = separate_masks});
  if (chosen.narrow_numbers) {
    pipeline.add(Stage::protect, {.name = "guard-divisors", .run = keep_divisors_from_zero});
    pipeline.add(Stage::delegate, {.name = "spread-placement",
                                   .run = spread_placement,
                                   .before = {{"fuse-quantized", "a backend refuses what is placed on the CPU"}}});
  }
  const auto trim = [wanted = chosen.trims_attention()](Graph& graph) { return wanted && trim_attention(graph); };
  pipeline.add(Stage::lower, {.name = "trim-attention", .run = trim, .leaves_unsimplified = true});
  pipeline.add(Stage::lower, {.name = "skip-idle-experts", .run = skip_idle_experts, .takes_unsimplified = true});
  Pass split_lookups{.name = "split-lookups",
                     .run = split_quantized_lookups,
                     .leaves_unsimplified = &first != &kernels,
                     .takes_unsimplified = true};
  if (chosen.looks_up_quantized_rows) {
    split_lookups.before = {{"legalize", "the next backend is offered the pieces of those that are left"}};
    pipeline.add(Stage::delegate, split_lookups, 1);
  } else {
    pipeline.add(Stage::lower, split_lookups);
  }
  for (int step = 0; step + 1 < std::ssize(chain); ++step) add_delegation(pipeline, step, *chain[step], kernels);
  pipeline.add(Stage::finish, {.name = "legalize-portable", .run = [&kernels](Graph& graph) {
                                 const bool changed = legalize_fully(graph, kernels);
                                 settle_order(graph);
                                 return changed;
                               }});
}

}  // namespace ptec::inline compiler

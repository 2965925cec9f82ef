#include "passes/passes.h"

namespace ptec {
namespace {

std::vector<Pass> all() {
  return {simplify,    inline_body_constants, share_subexpressions, make_linear, recompose_norms, recompose_attention,
          fold_affine, choose_layouts,        fold_broadcasts};
}

}  // namespace

void optimize(Graph& graph, const PassOptions& options) { run_passes(graph, all(), options); }

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const Pass& pass : schedule(all())) names.emplace_back(pass.name);
  return names;
}

}  // namespace ptec

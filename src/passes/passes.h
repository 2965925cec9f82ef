// Rewrites that know no backend. Each has a file of its own.
#pragma once

#include "passes/pipeline.h"

namespace ptec::inline passes {

// Folds constants, removes no-ops and dead code, merges neighbouring moves and clamps, and broadcasts late.
extern const Pass simplify;
extern const Pass share_subexpressions;
extern const Pass make_linear;
extern const Pass recompose_norms;
extern const Pass recompose_attention;
extern const Pass fold_affine;
extern const Pass fold_broadcasts;
extern const Pass choose_layouts;
extern const Pass inline_body_constants;

// Not among those: only for a backend that has such ops.
bool recompose_shuffles(Graph& graph);

// Applies `rules`, and then those of `simplify`.
bool rewrite_and_simplify(Graph& graph, std::vector<Rule> rules);

}  // namespace ptec::inline passes

// Attention hides keys behind huge negative scores. All that a softmax needs is that they stay well under the others.
#pragma once

#include "ir/graph.h"

namespace ptec::inline passes {

// In front of a softmax, a number under this is a mask.
constexpr float highest_mask = -5000;

// The graph's inputs and then its nodes' results.
Values all_values(const Graph& graph);
// Whether a mask among the node's operands is one in its result.
bool passes_masks(const Node& node);
// By value: whether it goes to softmaxes alone, by way of such nodes.
std::vector<bool> find_scores(const Graph& graph);
// Gives each use of a constant among the scores a copy of its own, so that no other use decides what it is.
bool separate_masks(Graph& graph);
// Raises the finite constants that are masks to `lowest`, for hardware with less range than f32.
bool bound_masks(Graph& graph, double lowest);

}  // namespace ptec::inline passes

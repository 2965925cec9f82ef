// Helpers for tests that start from a graph's text form.
#pragma once

#include <gmock/gmock.h>

#include "ir/pass.h"

namespace ptec {

// Runs both graphs on the reference kernels, with the same seeded inputs at the largest sizes.
void expect_same_results(const Graph& before, const Graph& after);
// The pass must turn `before` into `after`, in text and in numbers.
void expect_rewrite(const Pass& pass, std::string_view before, std::string_view after);
inline void expect_unchanged(const Pass& pass, std::string_view text) { expect_rewrite(pass, text, text); }
// The names of the graph's ops, without constants: "permute conv permute".
std::string op_names(const Graph& graph);
// The description of the Error that `action` throws.
std::string refusal_of(const std::function<void()>& action);

}  // namespace ptec

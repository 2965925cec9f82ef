// The groups of rules that make up the simplify pass.
#pragma once

#include "ir/pass.h"

namespace ptec::inline passes {

Values fold_constants(Node& node);
std::vector<Rule> movement_rules();
std::vector<Rule> arithmetic_rules();
std::vector<Rule> quantization_rules();

inline bool used_once(Value x) { return x.uses().size() == 1; }
// `x` before it was broadcast.
Value unexpanded(Value x);
// A constant, or the broadcast of one.
std::optional<Constant> as_constant(Value x);
// A copy of `node` that reads other inputs.
Value remake(const Node& node, const Values& inputs);

}  // namespace ptec::inline passes

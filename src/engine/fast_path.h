#pragma once

#include "engine/machine.h"
#include "ir/graph.h"

namespace ptec {

// A quicker way to run a node whose result and first input are f32. It is never given or asked for an empty tensor.
// How it cuts up the work does not depend on the number of threads.
struct FastPath {
  std::function<Tensor(const Frame&)> run;  // Null if the node has no fast path.
  // If set, input 1 goes through this first: only once, if it is a constant.
  std::function<Tensor(const Tensor&)> pack;
  std::string packing;  // Nodes that read one constant and agree on this share the packed copy.
};

// Each knows one family of ops. The result refers to the node and to the machine.
FastPath fast_product(const Node& node, const Machine& machine);
FastPath fast_window(const Node& node, const Machine& machine);
FastPath fast_elementwise(const Node& node, const Machine& machine);
FastPath fast_reduction(const Node& node, const Machine& machine);

// One task's share of a product. These are multiples of every kernel's tile, and the rows fit the second-level cache.
constexpr int64_t block_rows = 48, block_columns = 256;

// The data of input `k` from `offset` on, or null if the node lacks that input.
inline const float* optional_input(const Frame& f, size_t k, int64_t offset = 0) {
  return k < f.in.size() ? f.in[k].data<float>() + offset : nullptr;
}

}  // namespace ptec

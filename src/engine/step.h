// How the fast form of a node is made. A graph is planned from its end, so a step may take over the work of the nodes
// before it: whatever no step reads is never computed.
#pragma once

#include <map>
#include <tuple>
#include <unordered_set>

#include "engine/workers.h"
#include "ir/graph.h"

namespace ptec::inline engine {

// One run of a graph. A slot is a value's id.
struct Call {
  template <class T = float>
  T* at(int slot) const {
    return slot < 0 ? nullptr : reinterpret_cast<T*>(data[slot]);
  }
  int64_t operator()(const Size& size) const { return size.is_static() ? size.constant() : size.evaluate(sizes); }

  std::byte* const* data;
  const Bindings& sizes;
  Workers& workers;
  const kernels::Set& kernels;
};

// Writes a result that is not empty, and allocates nothing. Several threads may run it at once, each with its own call.
// No result depends on the number of threads.
using FastStep = std::function<void(const Call&)>;

struct PackedWeights;
// For graphs whose constants are equal if their hashes are: by that, the algorithm, and the counts of groups, rows
// and elements.
using SharedWeights =
    std::map<std::tuple<uint64_t, kernels::Algorithm, int64_t, int64_t, int64_t>, std::weak_ptr<const PackedWeights>>;

struct Planner {
  // The slot of a value that the step needs.
  int read(Value x) { return reads.emplace_back(x).id(); }
  // The same for an operand that the node may lack.
  int read(const Node& node, size_t k) { return k < node.inputs().size() ? read(node.input(k)) : -1; }
  // An equal size whose terms every step shares. They then stay in the cache while weights stream through it.
  Size share(const Size& size) {
    return size.is_static() ? size : sizes.try_emplace(to_string(size), size).first->second;
  }

  const kernels::Set& kernels;
  bool in_parallel;
  bool is_trial = false;  // Its steps will not be run, so no large weight is read.
  SharedWeights* shared = nullptr;
  std::unordered_set<int> needed;  // The ids of the outputs, and of the values that later steps read.
  uint64_t other_bytes = 0;        // Of the weights that steps hold in forms of their own.
  Values reads;
  const Node* main = nullptr;  // The node that the step's time is put down to, if not the one that it was made for.
  // By the weight's id, the algorithm and the number of groups.
  std::map<std::tuple<int, kernels::Algorithm, int64_t>, std::shared_ptr<const PackedWeights>> packed;
  std::map<int, bool> feeds_only_int4;  // By the id of a dynamically quantized value: whether only int4 layers read it.
  std::map<std::string, Size> sizes;
};

// Each knows one family of ops, and gives null for a node that is not one or has no fast form.
FastStep fast_elementwise(const Node& node, Planner& planner);
FastStep fast_layer(const Node& node, Planner& planner);
FastStep fast_matmul(const Node& node, Planner& planner);
FastStep fast_rows(const Node& node, Planner& planner);
FastStep fast_scalar_loops(const Node& node, Planner& planner);
FastStep fast_resize(const Node& node, Planner& planner);
FastStep fast_reduction(const Node& node, Planner& planner);
FastStep fast_movement(const Node& node, Planner& planner);

inline bool is_f32(Value x) { return x.dtype() == DType::f32; }
// Whether nothing but one node reads it.
inline bool has_one_use(Value x) { return x.uses().size() == 1; }
inline int64_t checked_position(int64_t position, int64_t size) {
  require(position >= 0 && position < size, "the index {} is out of range for a size of {}", position, size);
  return position;
}
constexpr int64_t max_axes = 8;

}  // namespace ptec::inline engine

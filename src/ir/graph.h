#pragma once

#include <deque>
#include <memory>
#include <string>

#include "ir/constant.h"
#include "ir/op.h"
#include "ir/origin.h"

namespace ptec {

class Node;

struct Use {
  Node* node;
  int input;
};

// A result of a node. It never changes. A default one is null, and tests false.
class Value {
 public:
  Value() = default;
  explicit operator bool() const { return slot_ != nullptr; }
  bool operator==(const Value&) const = default;

  const Type& type() const { return slot_->type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  const Size& size(int64_t axis) const { return type().size(axis); }

  Node& producer() const { return *slot_->producer; }
  Graph& graph() const;
  const std::vector<Use>& uses() const { return slot_->uses; }
  // Below Graph::value_limit(), so that vectors can serve as maps.
  int id() const { return slot_->id; }
  // The producer's op, if it is a T.
  template <class T>
  const T* from() const;
  const Constant* constant() const { return from<Constant>(); }
  // The value of every element, if this is a constant and has one.
  std::optional<double> uniform() const { return constant() ? constant()->uniform() : std::nullopt; }

 private:
  friend Graph;
  struct Slot {
    Type type;
    Node* producer;
    int id;
    std::vector<Use> uses;
  };
  explicit Value(Slot* slot) : slot_(slot) {}
  Slot* slot_ = nullptr;
};

class Node {
 public:
  Node(Graph& graph, Op op, int id) : graph_(&graph), op_(std::move(op)), id_(id) {}

  const Op& op() const { return op_; }
  template <class T>
  const T* as() const {
    return op_.as<T>();
  }
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  Value input(size_t k = 0) const { return inputs_[k]; }
  Value output(size_t k = 0) const { return outputs_[k]; }
  const Origin& origin() const { return *origin_; }
  Placement::Kind placement() const { return origin_->placement.kind; }
  void place(Placement placement);
  Graph& graph() const { return *graph_; }
  // Below Graph::node_limit(). A newer node has a higher one.
  int id() const { return id_; }
  bool erased() const { return next_ == nullptr; }
  bool unused() const;

 private:
  friend Graph;
  Graph* graph_;
  Op op_;
  int id_;
  Values inputs_, outputs_;
  std::vector<int> use_indices_;  // Where each input lists this use, so that dropping one takes constant time.
  std::shared_ptr<const Origin> origin_;
  Node *previous_ = nullptr, *next_ = nullptr;
};

// Nodes in execution order. Nodes and values stay at their addresses for the graph's life, even when erased.
// The inputs are the results of an unlisted first node, and the outputs are the operands of an unlisted last one.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const Values& inputs() const { return first().outputs_; }
  const Values& outputs() const { return last().inputs_; }
  Value add_input(Type type);
  // Gives input `k` a new value of another type. The caller replaces the old one.
  Value retype_input(size_t k, Type type);
  // Drops the inputs, all unused, that `drop` marks.
  void drop_inputs(const std::vector<bool>& drop);
  void set_outputs(const Values& outputs);
  bool is_input(Value value) const { return &value.producer() == &first(); }
  bool is_return(const Node& node) const { return &node == &last(); }

  // A snapshot, so that the graph may be edited while it is walked.
  std::vector<Node*> nodes() const;
  // The live nodes whose id is at least `id`, oldest first.
  std::vector<Node*> nodes_since(int id);
  int node_limit() const { return static_cast<int>(nodes_.size()); }
  int value_limit() const { return static_cast<int>(slots_.size()); }

  // New nodes go at the cursor, and take its origin.
  void insert_before(Node& node);
  void insert_after(Node& node);
  void insert_at_end() { cursor_ = &nodes_[1]; }
  void set_origin(Origin origin) { origin_ = std::make_shared<const Origin>(std::move(origin)); }
  void set_origin(const Node& like) { origin_ = like.origin_; }
  const Origin& origin() const { return *origin_; }

  Node& add_node(const Op& op, const Values& inputs);
  Value add(const Op& op, const Values& inputs = {}) { return add_node(op, inputs).output(); }
  // Adds a copy of every node of `other`, reading `inputs`. Returns what its outputs became.
  Values splice(const Graph& other, const Values& inputs);

  void set_input(Node& node, int k, Value value);
  // Makes every user of `old` read `replacement`.
  void replace(Value old, Value replacement);
  // Replaces the node's results, then erases it and whatever that leaves unused.
  void replace(Node& node, const Values& replacements);
  // The caller keeps definitions ahead of their uses.
  void move_to_end(Node& node);
  // Erases an unused node.
  void erase(Node& node);
  // Erases the node if it is unused and has no effect, and likewise what it read.
  void erase_if_dead(Node& node);

 private:
  const Node& first() const { return nodes_[0]; }
  const Node& last() const { return nodes_[1]; }
  Value new_value(Node& producer, Type type);
  static void chain(Node& node, Node& next);
  void unchain(Node& node);
  static void link(Node& node, int k);
  static void unlink(Node& node, int k);
  static void set_inputs(Node& node, const Values& inputs);

  std::deque<Node> nodes_;
  std::deque<Value::Slot> slots_;
  Node* cursor_;
  std::shared_ptr<const Origin> origin_ = std::make_shared<const Origin>();
};

inline Graph& Value::graph() const { return producer().graph(); }
template <class T>
const T* Value::from() const {
  return producer().as<T>();
}

// Adds `op` to the graph of its inputs.
inline Value add_op(const Op& op, const Values& inputs) { return inputs.at(0).graph().add(op, inputs); }
// Calls `visit` on an op, or on a node's, if it is one of `Ops`, and returns whether it is.
template <class... Ops, class OpOrNode, class Visit>
bool visit_op(const OpOrNode& op, const Visit& visit) {
  return ((op.template as<Ops>() && (visit(*op.template as<Ops>()), true)) || ...);
}
Types types_of(const Values& values);
// Calls `visit` on the graph and then on the bodies of its branches and loops. Partitions are sealed.
void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit);
// Throws a Bug unless every value is defined before its use, and has the type that its op's shape rule gives.
void verify(const Graph& graph);

}  // namespace ptec

#include "ir/graph.h"

#include <algorithm>

#include "ir/text.h"

namespace ptec {
namespace {

// The op of the two unlisted nodes, and of erased ones.
constexpr OpInfo boundary{
    .name = "boundary",
    .traits = opaque | ordered,
    .make = [](const void*) { return std::shared_ptr<void>(); },
    .fields = [](void*, Fields&) {},
};

// A size that varies is checked when it gets its value.
void check_limits(const Type& type) {
  int64_t sizes[limits::rank.most];
  limits::rank.check(type.shape.size());
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    sizes[axis] = type.shape[axis].is_static() ? type.shape[axis].constant() : 1;
    require(sizes[axis] >= 0, "{} has a negative size", type);
  }
  check_sizes({sizes, type.shape.size()});
}

}  // namespace

void Node::place(Placement placement) {
  Origin placed = *origin_;
  placed.placement = std::move(placement);
  origin_ = std::make_shared<const Origin>(std::move(placed));
}

bool Node::unused() const {
  return std::ranges::all_of(outputs_, [](Value value) { return value.uses().empty(); });
}

Graph::Graph() {
  for (int id = 0; id < 2; ++id) nodes_.emplace_back(*this, Op(boundary, nullptr), id).origin_ = origin_;
  nodes_[0].next_ = nodes_[0].previous_ = cursor_ = &nodes_[1];
  nodes_[1].next_ = nodes_[1].previous_ = &nodes_.front();
}

Value Graph::new_value(Node& producer, Type type) {
  return Value(&slots_.emplace_back(Value::Slot{std::move(type), &producer, value_limit()}));
}

Value Graph::add_input(Type type) {
  check_limits(type);
  return nodes_[0].outputs_.emplace_back(new_value(nodes_[0], std::move(type)));
}

Value Graph::retype_input(size_t k, Type type) { return nodes_[0].outputs_[k] = new_value(nodes_[0], std::move(type)); }

void Graph::drop_inputs(const std::vector<bool>& drop) {
  Values kept;
  for (size_t k = 0; k < drop.size(); ++k)
    if (!drop[k]) kept.push_back(inputs()[k]);
  nodes_[0].outputs_ = kept;
}

void Graph::set_outputs(const Values& outputs) { set_inputs(nodes_[1], outputs); }

void Graph::link(Node& node, int k) {
  std::vector<Use>& uses = node.inputs_[k].slot_->uses;
  node.use_indices_[k] = static_cast<int>(uses.size());
  uses.push_back({&node, k});
}

void Graph::unlink(Node& node, int k) {
  std::vector<Use>& uses = node.inputs_[k].slot_->uses;
  const int at = node.use_indices_[k];
  uses[at] = uses.back();
  uses[at].node->use_indices_[uses[at].input] = at;
  uses.pop_back();
}

void Graph::set_inputs(Node& node, const Values& inputs) {
  for (int k = 0; k < node.inputs_.size(); ++k) unlink(node, k);
  node.inputs_ = inputs;
  node.use_indices_.resize(inputs.size());
  for (int k = 0; k < inputs.size(); ++k) link(node, k);
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> list;
  for (Node* node = first().next_; node != &last(); node = node->next_) {
    // In a large graph each link is a cache miss. Nodes mostly follow in the order that they were made.
    const Node& later = nodes_[std::min(node->id_ + 16, node_limit() - 1)];
    __builtin_prefetch(&later.id_);
    __builtin_prefetch(static_cast<const void*>(&later.next_));
    list.push_back(node);
  }
  return list;
}

std::vector<Node*> Graph::nodes_since(int id) {
  std::vector<Node*> list;
  for (; id < node_limit(); ++id)
    if (!nodes_[id].erased()) list.push_back(&nodes_[id]);
  return list;
}

void Graph::insert_before(Node& node) {
  cursor_ = &node;
  origin_ = node.origin_;
}

void Graph::insert_after(Node& node) {
  cursor_ = node.next_;
  origin_ = node.origin_;
}

Node& Graph::add_node(const Op& op, const Values& inputs) {
  for (const Value input : inputs) ensure(input && &input.graph() == this, "an op's inputs belong to its graph");
  Types types = op.infer(types_of(inputs));
  for (const Type& type : types) check_limits(type);
  limits::nodes.check(nodes_.size());
  Node& node = nodes_.emplace_back(*this, op, node_limit());
  node.origin_ = origin_;
  set_inputs(node, inputs);
  for (Type& type : types) node.outputs_.push_back(new_value(node, std::move(type)));
  chain(node, *cursor_);
  return node;
}

void Graph::chain(Node& node, Node& next) {
  node.next_ = &next;
  node.previous_ = next.previous_;
  node.previous_->next_ = next.previous_ = &node;
}

void Graph::unchain(Node& node) {
  if (cursor_ == &node) cursor_ = node.next_;
  node.previous_->next_ = node.next_;
  node.next_->previous_ = node.previous_;
  node.next_ = node.previous_ = nullptr;
}

void Graph::move_to_end(Node& node) {
  unchain(node);
  chain(node, nodes_[1]);
}

Values Graph::splice(const Graph& other, const Values& inputs) {
  Values copies(other.value_limit());
  const auto copies_of = [&](Values values) {
    for (Value& value : values) value = copies[value.id()];
    return values;
  };
  for (size_t k = 0; k < inputs.size(); ++k) copies[other.inputs()[k].id()] = inputs[k];
  for (const Node* node : other.nodes()) {
    set_origin(*node);
    const Node& copy = add_node(node->op(), copies_of(node->inputs()));
    for (size_t k = 0; k < copy.outputs_.size(); ++k) copies[node->output(k).id()] = copy.output(k);
  }
  return copies_of(other.outputs());
}

void Graph::set_input(Node& node, int k, Value value) {
  ensure(&value.graph() == this, "an op's inputs belong to its graph");
  unlink(node, k);
  node.inputs_[k] = value;
  link(node, k);
}

void Graph::replace(Value old, Value replacement) {
  if (!compatible(old.type(), replacement.type()))
    throw Bug("a rewrite of {} turned {} into {}", old.producer().origin(), old.type(), replacement.type());
  while (old != replacement && !old.uses().empty())
    set_input(*old.uses().back().node, old.uses().back().input, replacement);
}

void Graph::replace(Node& node, const Values& replacements) {
  ensure(replacements.size() == node.outputs_.size(), "a rewrite replaces each result of its node");
  for (size_t k = 0; k < replacements.size(); ++k) replace(node.output(k), replacements[k]);
  const Values inputs = node.inputs_;
  erase(node);
  for (const Value input : inputs) erase_if_dead(input.producer());
}

void Graph::erase(Node& node) {
  ensure(node.unused() && !node.erased(), "only an unused node is erased");
  set_inputs(node, {});
  unchain(node);
  node.op_ = first().op_;  // Lets go of a constant's data.
}

void Graph::erase_if_dead(Node& node) {
  for (std::vector<Node*> pending{&node}; !pending.empty();) {
    Node& next = *pending.back();
    pending.pop_back();
    if (next.op().has(ordered) || !next.unused()) continue;
    for (const Value input : next.inputs_) pending.push_back(&input.producer());
    erase(next);
  }
}

Types types_of(const Values& values) {
  Types types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(value.type());
  return types;
}

void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit) {
  visit(graph);
  for (const Node* node : graph.nodes())
    if (node->op().has(ordered))
      for (const Body& body : node->op().bodies()) for_each_graph(*body, visit);
}

void verify(const Graph& graph) {
  std::vector<bool> defined(graph.value_limit());
  for (const Value input : graph.inputs()) defined[input.id()] = true;
  const auto all_defined = [&](const Values& values) {
    return std::ranges::all_of(values, [&](Value value) { return defined[value.id()]; });
  };
  for (const Node* node : graph.nodes()) {
    const auto broken = [&](std::string_view why) { return Bug("{} from {}: {}", node->op(), node->origin(), why); };
    if (!all_defined(node->inputs())) throw broken("it reads a value before that is defined");
    try {
      if (!std::ranges::equal(node->op().infer(types_of(node->inputs())), types_of(node->outputs()), compatible))
        throw broken("its results are not of the types that its inputs give");
    } catch (const Error& error) {
      throw broken(error.message);
    }
    for (const Value output : node->outputs()) defined[output.id()] = true;
    for (const Body& body : node->op().bodies()) verify(*body);
  }
  ensure(all_defined(graph.outputs()), "a graph's outputs are defined");
}

}  // namespace ptec

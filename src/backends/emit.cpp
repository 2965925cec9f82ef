#include "backends/emit.h"

#include <algorithm>
#include <set>

#include "backends/assembler.h"
#include "backends/prologue.h"
#include "ops/check.h"
#include "ops/control.h"
#include "ops/create.h"
#include "ops/empty.h"
#include "ops/index.h"
#include "ops/quantize.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::inline backends {
namespace {

template <class... Functions>
struct Overloads : Functions... {
  using Functions::operator()...;
};
template <class... Functions>
Overloads(Functions...) -> Overloads<Functions...>;

bool may_alias(const Node& node) { return node.as<Reshape>() || node.as<Slice>() || node.as<Encode>(); }

struct Assignment {
  int source, target;
  Type type;
};

// Emits one graph. Bodies get an emitter of their own, on the same assembler.
class GraphEmitter {
 public:
  GraphEmitter(const Graph& graph, Assembler& out, const Emitters& emitters, ProgramBuilder& builder)
      : graph_(graph),
        out_(out),
        emitters_(emitters),
        builder_(builder),
        indices_(graph.value_limit(), -1),
        reads_done_(graph.value_limit()) {}

  // Returns the outputs. The first `disposable` inputs may be overwritten once they have been read.
  std::vector<int> run(const std::vector<int>& inputs, size_t disposable = 0) {
    for (size_t k = 0; k < inputs.size(); ++k) indices_[graph_.inputs()[k].id()] = inputs[k];
    disposable_.assign(graph_.inputs().begin(), graph_.inputs().begin() + disposable);
    for (const Node* node : graph_.nodes())
      if (const auto* write = node->as<WriteState>()) written_states_.insert(write->name);
    for (const Node* node : graph_.nodes()) {
      const int first = out_.position();
      try {
        emit(*node);
      } catch (const Error& error) {
        throw error.within(to_string(node->origin()));
      }
      if (out_.position() > first)
        out_.method.notes->instructions.emplace(first, pte::Notes::Layer{node->origin().module, node->origin().op});
      if (!may_alias(*node) && !node->as<WriteState>())
        for (const Value x : node->inputs()) ++reads_done_[x.id()];
      if (out_.position() > first) out_.emitted.nodes.push_back({node, first, out_.position()});
    }
    return indices(graph_.outputs());
  }

  // Has the partition that makes `x`, if one does, write it there.
  void direct(Value x, int target) {
    if (x.from<Partition>() && indices_[x.id()] < 0) indices_[x.id()] = target;
  }

  // Makes all the assignments as if at once. Those of `kept` that would be overwritten are replaced by copies.
  void assign(std::vector<Assignment> assignments, std::vector<int>& kept, const Types& kept_types) {
    std::erase_if(assignments, [&](const Assignment& a) { return out_.same_memory(a.source, a.target); });
    std::set<int> overwritten;
    for (const Assignment& a : assignments) overwritten.insert(out_.buffer(a.target));
    const auto protect = [&](int& value, const Type& type) {
      if (overwritten.contains(out_.buffer(value))) value = out_.copy_of(value, type);
    };
    for (size_t k = 0; k < kept.size(); ++k) protect(kept[k], kept_types[k]);
    for (Assignment& a : assignments) protect(a.source, a.type);
    for (const Assignment& a : assignments) out_.copy(a.source, a.target);
  }

  std::map<std::string, int> states;  // By name. Those that methods share are here from the start.
  std::vector<Assignment> state_writes;

 private:
  int index(Value x) {
    int& at = indices_[x.id()];
    return at >= 0 ? at : at = out_.constant(*x.constant());
  }
  std::vector<int> indices(const Values& values) {
    std::vector<int> list;
    for (const Value x : values) list.push_back(x ? index(x) : -1);
    return list;
  }
  int define(Value x) {
    int& at = indices_[x.id()];
    return at >= 0 ? at : at = out_.tensor(x.type());
  }
  std::vector<int> define(const Values& values) {
    for (const Value x : values) define(x);
    return indices(values);
  }

  void emit(const Node& node) {
    if (node.as<Constant>()) return;
    if (node.as<Encode>()) {
      indices_[node.output().id()] = index(node.input());
    } else if (node.as<Reshape>() || (is_alias(node) && out_.has_offset(index(node.input())))) {
      const Slice* cut = node.as<Slice>();
      const int64_t skipped = cut ? (cut->start * product(node.input().shape(), cut->axis + 1)).value() : 0;
      indices_[node.output().id()] =
          out_.alias(index(node.input()), node.output().type(), skipped * byte_size(node.output().dtype()));
    } else if (const auto* read = node.as<ReadState>()) {
      if (!states.contains(read->name)) states[read->name] = out_.own_state(node.output().type(), read->initial);
      indices_[node.output().id()] = states[read->name];
    } else if (const auto* write = node.as<WriteState>()) {
      // State that is never read need not be written.
      if (states.contains(write->name))
        state_writes.push_back({index(node.input()), states[write->name], node.input().type()});
    } else if (const auto* item = node.as<DefineSize>()) {
      const int number = out_.known.computed[to_string(item->symbol)] = out_.add(int64_t{0});
      out_.call("aten::_local_scalar_dense", {index(node.input()), number});
      if (item->symbol.is_static()) out_.known.computed.erase(to_string(item->symbol));
    } else if (const auto* on_size = node.as<CheckSize>()) {
      out_.check_size(on_size->margin, on_size->failure);
    } else if (const auto* on_flag = node.as<CheckFlag>()) {
      const int flag = out_.add(int64_t{0});
      out_.call("aten::_local_scalar_dense", {index(node.input()), flag});
      out_.check_flag(flag, on_flag->failure);
    } else if (const auto* part = node.as<Partition>()) {
      emit_partition(node, *part);
    } else if (const auto* branch = node.as<If>()) {
      emit_if(node, *branch);
    } else if (const auto* loop = node.as<Loop>()) {
      emit_loop(node, *loop);
    } else {
      emit_kernel(node);
    }
    if (node.op().has(ordered))
      for (const Value x : node.outputs()) out_.learn_sizes(index(x), x.shape());
  }

  // Whether `x` has memory of its own, and one read is all that is left of it.
  bool is_last_read(Value x) const {
    if (x.constant() || may_alias(x.producer())) return false;
    if (const auto* read = x.from<ReadState>(); read && !written_states_.contains(read->name)) return false;
    if (graph_.is_input(x) && std::ranges::find(disposable_, x) == disposable_.end()) return false;
    return reads_done_[x.id()] + 1 == x.uses().size();
  }

  // Lets a partition's result be the memory of the state that it updates, so that a cache need not be copied back.
  void share_updated_state(const Node& call, const Graph& body) {
    for (size_t k = 0; k < call.inputs().size(); ++k) {
      const Value state = call.input(k), inside = body.inputs()[k];
      if (!state.from<ReadState>() || state.uses().size() != 1 || inside.uses().size() != 1) continue;
      const auto [put, operand] = inside.uses()[0];
      const auto result =
          put->as<Put>() && operand == 0 ? std::ranges::find(body.outputs(), put->output()) : body.outputs().end();
      if (result == body.outputs().end()) continue;
      const Value updated = call.output(result - body.outputs().begin());
      for (const Use& use : updated.uses())
        if (use.node->as<WriteState>() && use.node->as<WriteState>()->name == state.from<ReadState>()->name)
          indices_[updated.id()] = index(state);
    }
  }

  void emit_partition(const Node& node, const Partition& op) {
    const Backend* backend = *std::ranges::find(emitters_.delegates, op.backend, &Backend::name);
    if (backend->puts_in_place) share_updated_state(node, *op.body);
    if (backend->draft)
      out_.method.notes->results[static_cast<int>(out_.method.delegates.size())] =
          static_cast<int>(node.outputs().size());
    const std::vector<int> outputs = define(node.outputs());
    std::vector<int> inputs = indices(node.inputs());
    EmittedPartition emitted = backend->emit(*op.body, builder_);
    for (const Constant& constant : emitted.constants) inputs.push_back(out_.constant(constant));
    for (const Size& size : emitted.sizes) inputs.push_back(out_.size(size));
    out_.call_delegate(std::move(emitted.delegate), inputs, outputs);
  }

  void emit_kernel(const Node& node) {
    const KernelPlan plan = emitters_.kernel(node);
    const bool in_place = plan.in_place && is_last_read(node.input());
    if (in_place) indices_[node.output().id()] = index(node.input());
    const Kernel& kernel = in_place ? *plan.in_place : plan.kernel;
    const Runtime needed = oldest_runtime_with(kernel.name);
    if (needed > builder_.runtime)
      throw Error("ExecuTorch {} has no kernel for it", builder_.runtime).help("use --runtime {}", needed);
    builder_.oldest_runtime = std::max(builder_.oldest_runtime, needed);
    const Overloads value_of{
        [&](Kernel::None) { return out_.add(pte::Null{}); },
        [&](const Size& size) { return out_.size(size); },
        [&](const Shape& shape) { return out_.sizes(shape); },
        [&](Value x) { return x ? index(x) : out_.add(pte::Null{}); },
        [&](const Constant& constant) { return out_.constant(constant); },
        [&](const Values& list) { return out_.add(pte::TensorList{indices(list)}); },
        [&](const Kernel::Indices& list) { return out_.add(pte::OptionalTensorList{indices(list.values)}); },
        [&](Kernel::Result result) { return define(node.output(result.index)); },
        [&](const Kernel::Scratch& scratch) { return out_.tensor(scratch.type); },
        [&](const auto& literal) { return out_.add(literal); },
    };
    std::vector<int> arguments;
    for (const Kernel::Argument& argument : kernel.arguments) arguments.push_back(std::visit(value_of, argument));
    out_.call(kernel.name, arguments);
    // If all its parts are empty, the kernel makes every size of the result 0. A view puts the others back.
    if (node.as<Concat>() && node.output().rank() > 1 && std::ranges::any_of(node.output().shape(), data_may_empty))
      indices_[node.output().id()] = out_.alias(index(node.output()), node.output().type());
  }

  std::vector<int> emit_body(const Graph& body, const std::vector<int>& inputs, size_t disposable = 0) {
    const Assembler::Knowledge before = out_.known;
    std::vector<int> results = GraphEmitter(body, out_, emitters_, builder_).run(inputs, disposable);
    out_.known = before;
    return results;
  }

  // Whether the branch either changes its first operand or leaves it as it is, and nothing else will read that.
  bool updates_in_place(const Node& node, const If& op) const {
    return node.inputs().size() > 1 && op.sizes.empty() &&
           op.otherwise->outputs() == Values{op.otherwise->inputs()[0]} && is_last_read(node.input(1));
  }

  void emit_if(const Node& node, const If& op) {
    const bool in_place = updates_in_place(node, op);
    if (in_place) indices_[node.output().id()] = index(node.input(1));
    const std::vector<int> operands = indices({node.inputs().begin() + 1, node.inputs().end()}),
                           results = define(node.outputs());
    const auto emit_branch = [&](const Graph& body) {
      const std::vector<int> made = emit_body(body, operands, in_place ? 1 : 0);
      for (size_t k = 0; k < made.size(); ++k)
        if (made[k] != results[k]) out_.copy(made[k], results[k]);
    };
    const int to_otherwise = out_.jump_unless(index(node.input()));
    emit_branch(*op.then);
    const int to_end = out_.jump_unless(out_.add(false));
    out_.land(to_otherwise);
    emit_branch(*op.otherwise);
    out_.land(to_end);
  }

  void emit_loop(const Node& node, const Loop& op) {
    std::vector<int> operands = indices(node.inputs()), none;
    const size_t carried = node.outputs().size();
    for (size_t k = 0; k < carried; ++k)
      operands[k] = indices_[node.output(k).id()] = out_.copy_of(operands[k], node.output(k).type());
    const int start = out_.position(), to_end = out_.jump_unless(emit_body(*op.condition, operands)[0]);
    const std::vector<int> next = emit_body(*op.body, operands, carried);
    std::vector<Assignment> assignments;
    for (size_t k = 0; k < carried; ++k) assignments.push_back({next[k], operands[k], node.output(k).type()});
    assign(assignments, none, {});
    for (size_t k = 0; k < carried; ++k) out_.touch(operands[k]);
    out_.jump_unless(out_.add(false), start);
    out_.land(to_end);
    out_.close_loop(start);
  }

  const Graph& graph_;
  Assembler& out_;
  const Emitters& emitters_;
  ProgramBuilder& builder_;
  std::vector<int> indices_;        // Of each value in the method.
  std::vector<size_t> reads_done_;  // Of each value. An alias or a write to state goes on reading it.
  Values disposable_;
  std::set<std::string> written_states_;
};

int add_literal(Assembler& out, const Literal& literal) {
  return std::visit(Overloads{[&](std::monostate) { return out.add(pte::Null{}); },
                              [&](const auto& value) { return out.add(value); }},
                    literal);
}

std::vector<pte::Notes::Port> noted(const std::vector<Port>& ports, const Values& values) {
  std::vector<pte::Notes::Port> all;
  auto next = values.begin();
  for (const Port& port : ports) {
    const Encoding* e = port.literal ? nullptr : next++->type().encoding.get();
    all.push_back({port.name, e ? e->scales[0] : 0, e ? e->zero_points[0] : 0, port.rgb});
  }
  return all;
}

}  // namespace

bool is_structural(const Node& node) {
  return node.as<Reshape>() || node.as<Encode>() || node.as<ReadState>() || node.as<WriteState>() ||
         node.as<DefineSize>() || is_check(node) || node.as<Partition>() || node.as<If>() || node.as<Loop>();
}

void expose_input_layouts(Method& method) {
  Graph& graph = *method.graph;
  const std::vector<const Port*> inputs = tensor_ports(method.inputs), outputs = tensor_ports(method.outputs);
  Values results = graph.outputs();
  graph.insert_at_end();
  for (size_t k = 0; k < outputs.size(); ++k)
    if (outputs[k]->updates && !inputs[*outputs[k]->updates]->memory_order.empty())
      results[k] = permute(results[k], inputs[*outputs[k]->updates]->memory_order);
  graph.set_outputs(results);
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Ints& order = inputs[k]->memory_order;
    if (order.empty()) continue;
    const Value logical = graph.inputs()[k];
    graph.insert_after(logical.producer());
    graph.set_origin(Origin{inputs[k]->name, "input"});
    graph.replace(logical,
                  permute(graph.retype_input(k, logical.type().with(picked(logical.shape(), order))), inverse(order)));
  }
}

Emitted emit(const Method& method, const std::string& name, const Emitters& emitters, ProgramBuilder& builder) {
  const Graph& graph = *method.graph;
  Assembler out(builder, name, method.state_plan);
  out.method.in_spec = method.in_spec;
  out.method.out_spec = method.out_spec;
  out.method.notes = {.inputs = noted(method.inputs, graph.inputs()),
                      .outputs = noted(method.outputs, graph.outputs())};
  const size_t earlier_layers = builder.layers.size();
  std::vector<int> declared, inputs;
  for (const Port& port : method.inputs) {
    if (port.literal)
      out.method.inputs.push_back(add_literal(out, *port.literal));
    else
      declared.push_back(
          out.input(graph.inputs()[declared.size()].type(), port.memory_order, method.host_lends_memory));
  }
  emit_input_checks(method, declared, out);
  for (const Port* port : tensor_ports(method.inputs)) {
    const size_t k = inputs.size();
    inputs.push_back(port->memory_order.empty() ? declared[k] : out.alias(declared[k], graph.inputs()[k].type()));
  }

  GraphEmitter emitter(graph, out, emitters, builder);
  emitter.states = emit_shared_state(method.state_plan, out);
  std::vector<int> lent;
  if (method.host_lends_memory)
    for (const Value y : graph.outputs()) emitter.direct(y, lent.emplace_back(out.lent(y.type())));
  std::vector<int> results = emitter.run(inputs);
  const Types types = types_of(graph.outputs());
  const std::vector<const Port*> ports = tensor_ports(method.outputs);
  std::vector<Assignment> writes = emitter.state_writes;
  for (size_t k = 0; k < ports.size(); ++k)
    if (ports[k]->updates) writes.push_back({results[k], inputs[*ports[k]->updates], types[k]});
  emitter.assign(writes, results, types);

  size_t k = 0;
  for (const Port& port : method.outputs) {
    if (port.literal) {
      out.method.outputs.push_back(add_literal(out, *port.literal));
      continue;
    }
    int result = port.updates ? declared[*port.updates] : results[k];
    if (port.scalar) {
      const DType dtype = types[k].dtype;
      result = add_literal(out, dtype == DType::boolean ? Literal(false)
                                : is_float(dtype)       ? Literal(0.0)
                                                        : Literal(int64_t{0}));
      out.call("aten::_local_scalar_dense", {results[k], result});
    } else if (method.host_lends_memory) {
      if (result != lent[k]) out.copy(result, lent[k]);
      result = lent[k];
    } else if (!out.has_offset(result)) {
      // Hosts expect to supply the memory of an output that has none planned.
      result = out.copy_of(result, types[k]);
    }
    out.method.outputs.push_back(result);
    ++k;
  }
  for (size_t handle = earlier_layers; handle < builder.layers.size(); ++handle)
    out.method.notes->handles[static_cast<int>(handle) + 1] = {builder.layers[handle].module,
                                                               builder.layers[handle].op};
  builder.program.methods.push_back(out.finish());
  return std::move(out.emitted);
}

}  // namespace ptec::inline backends

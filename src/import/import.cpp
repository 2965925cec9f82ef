// The program's signature: inputs, weights, state and outputs.
#include "import/import.h"

#include <algorithm>

#include "import/checks.h"
#include "import/roles.h"
#include "import/scope.h"
#include "ops/elementwise.h"
#include "ops/empty.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::inline importing {
namespace {

std::optional<Literal> literal(const pt2::Argument& argument) {
  if (argument.as<pt2::None>()) return Literal{};
  if (const auto* flag = argument.as<bool>()) return *flag;
  if (const auto* integer = argument.as<int64_t>()) return *integer;
  if (const auto* real = argument.as<double>()) return *real;
  if (const auto* text = argument.as<std::string>()) return *text;
  return std::nullopt;
}

// The second that is called y becomes y_2, or the first such name that no other has.
void make_names_unique(std::vector<Port>& ports) {
  std::set<std::string> taken;
  for (const Port& port : ports) taken.insert(port.name);
  std::map<std::string, int> counts;
  for (Port& port : ports) {
    const std::string name = port.name;
    if (name.empty() || ++counts[name] == 1) continue;
    while (taken.contains(fmt::format("{}_{}", name, counts[name]))) ++counts[name];
    port.name = fmt::format("{}_{}", name, counts[name]);
    taken.insert(port.name);
  }
}

class ProgramImporter {
 public:
  ProgramImporter(const pt2::Program& program, const ImportOptions& options)
      : program_(program), state_{options, Symbols(program, options)}, scope_(state_, program.graph, graph_) {}

  Method run() {
    for (size_t k = 0; k < program_.inputs.size(); ++k) add_input(program_.inputs[k], program_.graph.inputs[k]);
    state_.top = &graph_;
    // The tensors' sizes come first, as an integer may be one of them.
    for (const auto& [name, x] : integer_inputs_) bind_integer_input(scope_, name, x);
    import_guards(scope_, program_);
    scope_.import_nodes();
    if (!state_.refusals.empty()) throw summarize(state_.refusals, "ptec cannot take");
    state_.symbols.check_bounds_used();
    graph_.set_origin(Origin{.op = "output"});
    add_outputs();
    add_state();
    method_.guards = state_.guards;
    for (Node* node : graph_.nodes()) graph_.erase_if_dead(*node);
    avoid_empty_operands(graph_);
    if (program_.example_inputs.size() == graph_.inputs().size())
      for (const StoredTensor& example : program_.example_inputs)
        method_.example_inputs.push_back(stored_constant(example));
    infer_roles(method_);
    return method_;
  }

 private:
  struct Weight {
    std::string name;
    const StoredTensor* tensor;
    Alias* alias;
    Value initial;
  };

  void add_input(const pt2::InputSpec& spec, const pt2::Argument& argument) {
    using Kind = pt2::InputSpec::Kind;
    if (spec.kind == Kind::token || spec.kind == Kind::object)
      throw Error("its input {} is a script object or an effect", spec.name)
          .help("remove prints and custom classes from the model");
    const auto* ref = argument.as<pt2::Ref>();
    if (!ref) {
      require(literal(argument).has_value(), "its input {} is neither a tensor nor a plain value", spec.name);
      method_.inputs.push_back({spec.name, literal(argument)});
      return;
    }
    if (ref->kind == pt2::Ref::Kind::sym_int) return add_integer_input(spec.name);
    if (ref->kind != pt2::Ref::Kind::tensor)
      throw Error("its input {} is a Python float or bool that varies, which a program cannot take", spec.name)
          .help("pass it as a tensor, and call item() on that");
    if (spec.kind == Kind::weight) return add_weight(spec.name, ref->name);
    if (scope_.meta(ref->name).dtype >= DType::c64)
      throw Error("its input {} is complex", spec.name)
          .help("pass torch.view_as_real() of it, and call torch.view_as_complex() in the model");
    user_inputs_.push_back(targets_[spec.name] = &scope_.bind(ref->name, {graph_.add_input(scope_.type(ref->name))}));
    method_.inputs.push_back({.name = spec.name, .memory_order = memory_order(ref->name)});
  }

  // The runtime refuses any integer but the one that a program stores, so this one is passed as a tensor.
  void add_integer_input(const std::string& name) {
    const Value x = graph_.add_input({DType::i64});
    integer_inputs_.emplace_back(name, x);
    user_inputs_.push_back(&scope_.bind(name, {x}));
    method_.inputs.push_back({.name = name, .scalar = true});
  }

  // ExecuTorch's hosts pass row-major and channels-last tensors only.
  Ints memory_order(const std::string& name) {
    const Shape sizes = scope_.type(name).shape, strides = state_.symbols.sizes(scope_.meta(name).strides);
    if ((sizes.size() != 4 && sizes.size() != 5) || strides.size() != sizes.size()) return {};
    const auto dense_in = [&](const Ints& order) {
      const Shape moved = picked(sizes, order);
      return std::ranges::all_of(range(0, std::ssize(order)), [&](int64_t k) {
        return moved[k] == 1 || strides[order[k]] == product(moved, k + 1);
      });
    };
    const Ints order = channels_last_order(std::ssize(sizes));
    return dense_in(order) && !keeps_element_order(sizes, order) ? order : Ints{};
  }

  void add_weight(const std::string& name, const std::string& value_name) {
    static const pt2::Weight missing{.problem = "it is missing from the file"};
    const auto found = program_.weights.find(name);
    const pt2::Weight& stored = found == program_.weights.end() ? missing : found->second;
    const StoredTensor* tensor = stored.tensor ? &*stored.tensor : nullptr;
    // Tied weights are one tensor, so a write through either name shows in both.
    if (tensor)
      for (const Weight* other : starting_at_[{tensor->storage.get(), tensor->offset}])
        if (const StoredTensor& t = *other->tensor;
            t.dtype == tensor->dtype && t.sizes == tensor->sizes && t.strides == tensor->strides)
          return scope_.bind(value_name, *(targets_[name] = other->alias));
    Weight& weight = weights_.emplace_back(Weight{name, tensor, targets_[name] = &scope_.bind(value_name, Parts{})});
    if (tensor) sharing_[tensor->storage.get()].push_back(&weight);
    if (tensor) starting_at_[{tensor->storage.get(), tensor->offset}].push_back(&weight);
    weight.alias->weight = &stored;
    weight.alias->load = [this, &weight, &stored, value_name] {
      if (!weight.tensor)
        throw Error("the weight {} cannot be read: {}", weight.name,
                    stored.problem.empty() ? "it is a tensor subclass" : stored.problem)
            .help("export the model with plain, real weights");
      const Parts parts = stored_parts(graph_, *weight.tensor, state_.options.all_f32);
      require(parts.real.type() == scope_.type(value_name), "the weight {} is {} in the file, but {} in the graph",
              weight.name, parts.real.type(), scope_.type(value_name));
      weight.initial = parts.real;
      return parts;
    };
  }

  void add_outputs() {
    using Kind = pt2::OutputSpec::Kind;
    Values results, updated;
    std::vector<Port> ports;
    std::vector<std::pair<Alias*, Parts>> writes;
    for (size_t k = 0; k < program_.outputs.size(); ++k) {
      const pt2::OutputSpec& spec = program_.outputs[k];
      const pt2::Argument& argument = program_.graph.outputs[k];
      if (spec.kind == Kind::training || spec.kind == Kind::token)
        throw Error("it returns gradients or effects").help("export the forward pass alone");
      if (spec.kind != Kind::user) {
        require(targets_.contains(spec.target), "it updates {}, which is not one of its inputs", spec.target);
        writes.emplace_back(targets_[spec.target], scope_.parts(argument));
      } else if (const auto* ref = argument.as<pt2::Ref>()) {
        const Parts parts = scope_.parts(argument);
        if (parts.imaginary)
          throw Error("its output {} is complex", spec.name).help("return torch.view_as_real() of it");
        results.push_back(parts.real);
        ports.push_back({.name = spec.name, .scalar = ref->kind != pt2::Ref::Kind::tensor});
      } else {
        require(literal(argument).has_value(), "its output {} is neither a tensor nor a plain value", k);
        ports.push_back({.name = spec.name, .literal = literal(argument)});
      }
    }
    for (const auto& [target, parts] : writes) {
      const Type type = read(*target).real.type();
      write(*target, {expand(cast(parts.real, type.dtype), type.shape), parts.imaginary});
    }
    int index = 0;
    for (const Port& input : method_.inputs) {
      if (input.literal) continue;
      if (Alias& alias = *user_inputs_[index]; alias.memory->writes > 0) {
        updated.push_back(read(alias).real);
        method_.outputs.push_back({.name = input.name, .updates = index});
      }
      ++index;
    }
    updated.insert(updated.end(), results.begin(), results.end());
    method_.outputs.insert(method_.outputs.end(), ports.begin(), ports.end());
    make_names_unique(method_.outputs);
    graph_.set_outputs(updated);
  }

  // A weight that was written to is state, whatever the signature calls it.
  void add_state() {
    std::vector<const Weight*> state;
    for (const Weight& weight : weights_) {
      if (weight.alias->memory->writes == 0) {
        if (weight.initial && !is_complex(weight.tensor->dtype) && state_.options.state.contains(weight.name))
          state.push_back(&weight);
        continue;
      }
      const auto used = [](const Weight* other) { return other->initial && other->tensor->storage->size() > 0; };
      if (is_complex(weight.tensor->dtype) || std::ranges::count_if(sharing_[weight.tensor->storage.get()], used) > 1)
        throw Error("it updates {}, which is complex or shares its memory with another buffer", weight.name)
            .help("give that buffer real storage of its own");
      graph_.set_origin(Origin{weight.name, "state"});
      graph_.add_node(WriteState{weight.name}, {read(*weight.alias).real});
      state.push_back(&weight);
    }
    for (const Weight* weight : state) {
      graph_.insert_before(weight->initial.producer());
      graph_.replace(weight->initial, graph_.add(ReadState{weight->name, *weight->initial.constant()}));
    }
    graph_.insert_at_end();
  }

  const pt2::Program& program_;
  Method method_{.in_spec = program_.in_spec, .out_spec = program_.out_spec, .torch_version = program_.torch_version};
  Graph& graph_ = *method_.graph;
  ImportState state_;
  Scope scope_;
  std::deque<Weight> weights_;
  std::unordered_map<const Storage*, std::vector<const Weight*>> sharing_;
  std::map<std::pair<const Storage*, int64_t>, std::vector<const Weight*>> starting_at_;
  std::unordered_map<std::string, Alias*> targets_;  // Inputs and weights, by the names that mutations use.
  std::vector<Alias*> user_inputs_;
  std::vector<std::pair<std::string, Value>> integer_inputs_;
};

}  // namespace

Method import_program(const pt2::Program& program, const ImportOptions& options) {
  return ProgramImporter(program, options).run();
}

}  // namespace ptec::inline importing

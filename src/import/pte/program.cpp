// Walks a method's instructions, and turns its jumps back into branches and loops.
#include "import/pte/program.h"

#include <algorithm>
#include <set>

#include "import/pte/calls.h"
#include "import/roles.h"
#include "ops/check.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// A jump on a known number is followed, which unrolls its loop.
constexpr int64_t most_repeated_steps = 100'000;

class MethodImporter {
 public:
  MethodImporter(const pte::Program& program, const pte::Method& source, const DelegateImporter& import_delegate)
      : source_(source), import_delegate_(import_delegate), memory_(program, source, *method_.graph) {
    for (int at = 0; at < std::ssize(source.instructions); ++at)
      if (const pte::JumpFalse* back = jump_at(at); back && back->destination <= at) loop_ends_[back->destination] = at;
  }

  Method run(const std::vector<Shape>& shapes) {
    add_inputs(shapes);
    run(0, static_cast<int>(source_.instructions.size()));
    add_outputs();
    memory_.write_state();
    infer_roles(method_);
    return method_;
  }

 private:
  std::optional<Literal> literal(int index) const {
    return std::visit(
        []<class T>(const T& value) -> std::optional<Literal> {
          if constexpr (std::is_same_v<T, pte::Null>) return Literal();
          if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) return Literal(value);
          return std::nullopt;
        },
        memory_.declared(index));
  }

  void add_inputs(const std::vector<Shape>& shapes) {
    Graph& graph = *method_.graph;
    for (const int index : source_.inputs) {
      const size_t k = method_.inputs.size();
      Port& port = method_.inputs.emplace_back(
          Port{source_.notes ? source_.notes->inputs[k].name : fmt::format("arr_{}", k), literal(index)});
      if (port.literal) continue;
      Type type = memory_.declared_type(index);
      if (source_.notes) port.rgb = source_.notes->inputs[k].rgb;
      port.quantized = source_.notes && source_.notes->inputs[k].scale > 0;
      port.at_most = memory_.declared_tensor(index).dynamic;
      if (!std::ranges::is_sorted(memory_.memory_order(index))) port.memory_order = memory_.memory_order(index);
      if (!shapes.empty() && memory_.declared_tensor(index).dynamic) {
        const Type given = type.with(shapes.at(graph.inputs().size()));
        if (given.rank() != type.rank() || given.count().lower() > type.count().value())
          throw Error("input {} is {}, but the program takes at most {}", port.name, given, type)
              .help("compile the model with a higher bound");
        type = given;
      } else if (shapes.empty() && source_.notes && source_.notes->allowed_sizes.contains(static_cast<int>(k))) {
        type = type.with(shape_of(source_.notes->allowed_sizes.at(static_cast<int>(k))));
      }
      unreturned_inputs_.emplace(index, static_cast<int>(graph.inputs().size()));
      memory_.write(index, graph.add_input(type));
    }
  }

  void add_outputs() {
    const std::set<int> changed(memory_.written.begin(), memory_.written.end());
    Values results;
    for (const int index : source_.outputs) {
      const size_t k = method_.outputs.size();
      Port& port = method_.outputs.emplace_back(
          Port{source_.notes ? source_.notes->outputs[k].name : fmt::format("output_{}", k)});
      if (!changed.contains(index) && (port.literal = literal(index))) continue;
      port.scalar = !memory_.is_tensor(index);
      results.push_back(port.scalar ? memory_.value_of(memory_.number(index)) : memory_.tensor(index));
      const auto input = unreturned_inputs_.extract(index);
      if (input && results.back() != method_.graph->inputs()[input.mapped()]) port.updates = input.mapped();
    }
    method_.graph->set_outputs(results);
  }

  const pte::JumpFalse* jump_at(int at) const { return std::get_if<pte::JumpFalse>(&source_.instructions[at]); }
  bool always_jumps(int at) const {
    const auto* flag = jump_at(at) ? std::get_if<bool>(&memory_.declared(jump_at(at)->condition)) : nullptr;
    return flag && !*flag && !memory_.contents.slots.contains(jump_at(at)->condition);
  }
  Value condition(int at) {
    const int index = jump_at(at)->condition;
    const Value flags = memory_.is_tensor(index) ? memory_.tensor(index) : memory_.value_of(memory_.number(index));
    require(flags.dtype() == DType::boolean, "it jumps on {}", flags.type());
    return flags.type().count() == 1 ? reshape(flags, {}) : reduce(Reduce::min, flags, range(0, flags.rank()), false);
  }

  Origin origin(const std::map<int, pte::Notes::Layer> pte::Notes::* layers, int64_t key,
                const Origin& otherwise) const {
    const pte::Notes::Layer* layer = source_.notes ? pte::layer_at(*source_.notes.*layers, key) : nullptr;
    return layer ? Origin{layer->module, layer->op} : otherwise;
  }

  // Instructions `at` to `end` - 1. No jump may leave them.
  void run(int at, const int end, bool in_loop = false) {
    limits::nesting.check(nesting_++);
    const int start = at;
    while (at < end) {
      require(++steps_ <= most_repeated_steps + std::ssize(source_.instructions), "it loops for too long");
      if (const int exit = in_loop && at == start ? -1 : loop_exit(at); exit >= 0) {
        at = loop(at, exit);
      } else if (!jump_at(at)) {
        step(at++);
      } else if (const std::optional<double> known = condition(at).uniform()) {
        at = *known != 0 ? at + 1 : jump_at(at)->destination;
      } else {
        at = branch(at, end);
      }
      require(at >= start && at <= end, "its jumps form neither a branch nor a loop");
    }
    --nesting_;
  }

  void step(int at) {
    const pte::Instruction& instruction = source_.instructions[at];
    if (const auto* move = std::get_if<pte::Move>(&instruction)) return memory_.move(move->from, move->to);
    const auto* kernel = std::get_if<pte::KernelCall>(&instruction);
    const auto* call = std::get_if<pte::DelegateCall>(&instruction);
    const Origin own{"", kernel ? kernel->full_name() : source_.delegates[call->delegate].backend,
                     fmt::format("instruction {}", at)};
    memory_.graph().set_origin(origin(&pte::Notes::instructions, at, own));
    if (kernel && kernel->args.size() == 3 && source_.notes && source_.notes->checks.contains(at))
      return check(product(memory_.sizes(kernel->args[1])), source_.notes->checks.at(at));
    within(to_string(own), [&] {
      if (call) return delegate(*call, own);
      if (!import_prim(*kernel, memory_, state_.symbols) && !import_llama_kernel(*kernel, memory_))
        import_kernel(*kernel, memory_, state_);
    });
  }

  // A check is a view of one element with `flag` elements. What follows one that has failed may make no sense.
  void check(const Size& flag, const std::string& failure) {
    if (flag.upper() < 1 && &memory_.graph() == method_.graph.get())
      throw Error("{}", failure).help("give inputs that the model accepts");
    if (flag.lower() < 1) memory_.graph().add_node(CheckSize{flag - 1, failure}, {});
  }

  size_t count_inputs(const pte::DelegateCall& call) const {
    size_t count = call.inputs.size();
    if (source_.notes && source_.notes->results.contains(call.delegate))
      return count - std::min<size_t>(count, source_.notes->results.at(call.delegate));
    while (count > 0 && !memory_.is_current(call.inputs[count - 1]) &&
           !memory_.declared_tensor(call.inputs[count - 1]).blob)
      --count;
    return count;
  }

  void delegate(const pte::DelegateCall& call, const Origin& own) {
    const std::vector<int>& args = call.inputs;
    const auto laid = [&](size_t k) {
      return memory_.declared_type(args[k]).with(
          picked(memory_.declared_type(args[k]).shape, memory_.memory_order(args[k])));
    };
    const auto read = [&](size_t k) { return permute(memory_.tensor(args[k]), memory_.memory_order(args[k])); };
    const auto layer = [&](uint32_t handle) {
      return origin(&pte::Notes::handles, handle, {"", own.op, fmt::format("{}, debug handle {}", own.source, handle)});
    };
    const DelegateArguments arguments{.graph = memory_.graph(),
                                      .count = args.size(),
                                      .inputs = count_inputs(call),
                                      .read = read,
                                      .declared = laid,
                                      .layer = layer,
                                      .size = [&](size_t k) { return memory_.size(args[k]); }};
    const Values results = import_delegate_(source_.delegates[call.delegate], arguments);
    size_t k = args.size();
    require(results.size() <= k, "its payload has other arguments than its call");
    k -= results.size();
    for (const Value y : results) {
      const bool keeps = memory_.declared_tensor(args[k]).dynamic && y.rank() == laid(k).rank();
      memory_.write(args[k], permute(keeps ? y : reshape(y, laid(k).shape), inverse(memory_.memory_order(args[k]))));
      ++k;
    }
  }

  // What some instructions would do, as a graph of their own. The memory is as it was before them, once it is closed.
  struct Trial {
    Body body = std::make_shared<Graph>();
    size_t slots_before;
    std::map<uint64_t, Memory::Region> regions_before;
    size_t writes;
    Values captured;
    std::map<int, Value> results;  // Those that it leaves readable.
    std::set<int> changed, detached;
    std::map<int, int> moved;  // From which of its own tensors.
  };
  Trial open(const Values& captured = {}) {
    Trial trial{.slots_before = memory_.contents.slots.mark(),
                .regions_before = memory_.contents.regions,
                .writes = memory_.written.size()};
    steps_ += std::ssize(memory_.contents.regions) / 256;
    memory_.enter(*trial.body, captured);
    return trial;
  }
  Value current(int index) {
    return memory_.is_tensor(index) ? memory_.tensor(index) : memory_.value_of(memory_.number(index));
  }
  void close(Trial& trial) {
    trial.changed.insert(memory_.written.begin() + static_cast<ptrdiff_t>(trial.writes), memory_.written.end());
    for (const int index : trial.changed) {
      const Memory::Slot slot = memory_.contents.slots[index];
      if (slot.source >= 0 || slot.detached) trial.detached.insert(index);
      if (!slot.shape && trial.changed.contains(slot.source)) trial.moved[index] = slot.source;
      // What a view borrows may be gone by now.
      if (memory_.is_current(index) && (slot.source < 0 || !slot.shape || memory_.is_current(slot.source)))
        trial.results[index] = current(index);
    }
    trial.captured = memory_.leave();
    memory_.contents.slots.undo_to(trial.slots_before);
    memory_.contents.regions = trial.regions_before;
  }

  void rebind(int index, Value x, bool detached) {
    if (memory_.is_tensor(index) || x.dtype() != DType::i64) return memory_.rebind(index, x, detached);
    memory_.write(index, state_.symbols.define_integer(x));
  }

  // jump to else; then; jump to end; else.
  int branch(int at, int limit) {
    const int middle = jump_at(at)->destination;
    require(middle > at && middle <= limit, "its jumps form neither a branch nor a loop");
    const bool has_else = middle - 1 > at && always_jumps(middle - 1) && jump_at(middle - 1)->destination >= middle;
    const int end = has_else ? jump_at(middle - 1)->destination : middle;
    const Value flag = condition(at);
    Trial then = open();
    run(at + 1, middle - has_else);
    close(then);
    Trial otherwise = open(then.captured);
    run(middle, end);
    close(otherwise);

    std::set<int> changed = then.changed;
    changed.merge(std::set(otherwise.changed));
    Values operands = otherwise.captured, firsts, seconds;
    for (size_t k = then.captured.size(); k < operands.size(); ++k) then.body->add_input(operands[k].type());
    std::vector<int> merged;
    for (const int index : changed) {
      const bool first = then.results.contains(index), second = otherwise.results.contains(index);
      const bool kept = first != second && memory_.is_tensor(index) && memory_.is_current(index) &&
                        !(first ? otherwise : then).changed.contains(index);
      if (!kept && !(first && second)) continue;
      Value a, b;
      if (kept)
        a = then.body->add_input(operands.emplace_back(current(index)).type()), b = otherwise.body->add_input(a.type());
      firsts.push_back(first ? then.results[index] : a);
      seconds.push_back(second ? otherwise.results[index] : b);
      merged.push_back(index);
    }
    then.body->set_outputs(firsts);
    otherwise.body->set_outputs(seconds);
    If op{then.body, otherwise.body};
    for (size_t k = 0; k < merged.size() && types_of(firsts) != types_of(seconds); ++k)
      for (int64_t axis = 0; axis < firsts[k].rank(); ++axis) {
        const Size &a = firsts[k].size(axis), &b = seconds[k].size(axis);
        op.sizes.push_back(a == b ? a : state_.symbols.define(nullptr, std::max(a.upper(), b.upper())));
      }
    operands.insert(operands.begin(), flag);
    const Values results = memory_.graph().add_node(op, operands).outputs();
    for (const int index : changed) memory_.spoil(index);
    for (size_t k = 0; k < merged.size(); ++k)
      rebind(merged[k], results[k], then.detached.contains(merged[k]) || otherwise.detached.contains(merged[k]));
    for (const Trial* trial : {&then, &otherwise})
      for (const auto& [index, source] : trial->moved) {
        memory_.contents.slots[index].backing.push_back(source);
        memory_.contents.slots[index].since = memory_.written.size();
      }
    return end;
  }

  // start: condition; jump out; body; jump to start. Returns the jump out, if a tensor decides it.
  int loop_exit(int start) const {
    const auto back = loop_ends_.find(start);
    if (back == loop_ends_.end() || !always_jumps(back->second)) return -1;
    for (int at = start; at < back->second; ++at)
      if (jump_at(at) && jump_at(at)->destination == back->second + 1)
        return memory_.is_tensor(jump_at(at)->condition) ? at : -1;
    return -1;
  }

  int loop(int start, int exit) {
    const int back = loop_ends_[start];
    const auto run_body = [&] {
      run(start, exit, true);
      run(exit + 1, back);
    };
    Trial probe = open();
    run_body();
    close(probe);
    std::vector<int> carried;
    Values operands;
    for (const int index : probe.changed)
      if (memory_.is_tensor(index) && memory_.is_current(index) && probe.results.contains(index))
        carried.push_back(index), operands.push_back(current(index));
    const auto begin = [&](const Values& captured) {
      Trial trial = open();
      for (const int index : probe.changed) memory_.spoil(index);
      for (size_t k = 0; k < carried.size(); ++k)
        memory_.rebind(carried[k], trial.body->add_input(operands[k].type()), probe.detached.contains(carried[k]));
      for (const Value x : captured) memory_.local(x);
      return trial;
    };
    Trial test = begin({});
    run(start, exit, true);
    test.body->set_outputs({condition(exit)});
    close(test);
    Trial iteration = begin(test.captured);
    run_body();
    Values next;
    for (const int index : carried) next.push_back(current(index));
    iteration.body->set_outputs(next);
    close(iteration);
    for (size_t k = test.captured.size(); k < iteration.captured.size(); ++k)
      test.body->add_input(iteration.captured[k].type());
    operands.insert(operands.end(), iteration.captured.begin(), iteration.captured.end());
    const Values results = memory_.graph().add_node(Loop{test.body, iteration.body}, operands).outputs();
    for (const int index : probe.changed) memory_.spoil(index);
    for (size_t k = 0; k < carried.size(); ++k)
      memory_.rebind(carried[k], results[k], probe.detached.contains(carried[k]));
    // The condition is worked out once more than the body.
    run(start, exit, true);
    return back + 1;
  }

  const pte::Method& source_;
  const DelegateImporter& import_delegate_;
  Method method_{.in_spec = source_.in_spec, .out_spec = source_.out_spec};
  Memory memory_;
  const ImportOptions options_;
  ImportState state_{options_, Symbols({}, options_)};
  std::map<int, int> loop_ends_;          // By start.
  std::map<int, int> unreturned_inputs_;  // Their places among the graph's, by value.
  int64_t steps_ = 0;
  int nesting_ = 0;
};

}  // namespace

Method import_method(const pte::Program& program, const pte::Method& method, const std::vector<Shape>& shapes,
                     const DelegateImporter& import_delegate) {
  return MethodImporter(program, method, import_delegate).run(shapes);
}

}  // namespace ptec::inline importing

#include "backends/assembler.h"

#include <algorithm>

#include "backends/kernel.h"
#include "ops/shape.h"
#include "passes/memory_plan.h"

namespace ptec::inline backends {
namespace {

constexpr int64_t highest_rank = 16;
constexpr uint64_t state_alignment = 64;

}  // namespace

int Assembler::add(pte::Value value) {
  method.values.push_back(std::move(value));
  places_.emplace_back();
  return static_cast<int>(places_.size()) - 1;
}

int Assembler::integer(int64_t value) {
  const auto known_value = integers_.find(value);
  return known_value != integers_.end() ? known_value->second : integers_[value] = add(value);
}

int Assembler::prim(const char* name, int a, int b) {
  const int result = add(int64_t{0});
  call(name, {a, b, result});
  return result;
}

int Assembler::atom(const Atom& atom) {
  if (const auto done = known.computed.find(atom.text); done != known.computed.end()) return done->second;
  int result = 0;
  if (atom.kind == Atom::Kind::symbol) {
    const auto source = known.sources.find(atom.text);
    if (source == known.sources.end())
      throw Error("no input's shape gives the size {} directly", atom.text).help("fix the input sizes with --shape");
    const auto [value, axis, linear] = source->second;
    result = prim("aten::sym_size.int", value, integer(axis));
    if (linear.constant() != 0) result = prim("executorch_prim::sub.Scalar", result, integer(linear.constant()));
    if (const int64_t factor = linear.terms()[0].coefficient; factor != 1)
      result = prim("executorch_prim::floordiv.Scalar", result, integer(factor));
  } else if (atom.kind == Atom::Kind::mod) {
    result = size(atom.a - atom.a / atom.b * atom.b);  // The runtime's mod has the sign of the dividend.
  } else {
    const int a = size(atom.a), b = size(atom.b);
    result = prim(atom.kind == Atom::Kind::min   ? "executorch_prim::sym_min.Scalar"
                  : atom.kind == Atom::Kind::max ? "executorch_prim::sym_max.Scalar"
                                                 : "executorch_prim::floordiv.Scalar",
                  a, b);
  }
  return known.computed[atom.text] = result;
}

int Assembler::size(const Size& size) {
  if (size.is_static()) return integer(size.value());
  if (const auto done = known.computed.find(to_string(size)); done != known.computed.end()) return done->second;
  int total = size.constant() != 0 ? integer(size.constant()) : -1;
  for (const Size::Term& term : size.terms()) {
    int part = term.coefficient != 1 ? integer(term.coefficient) : -1;
    for (const auto& factor : term.factors)
      part = part < 0 ? atom(*factor) : prim("executorch_prim::mul.Scalar", part, atom(*factor));
    total = total < 0 ? part : prim("executorch_prim::add.Scalar", total, part);
  }
  return known.computed[to_string(size)] = total;
}

int Assembler::sizes(const Shape& shape) {
  pte::IntList list;
  for (const Size& each : shape) list.items.push_back(size(each));
  return add(list);
}

void Assembler::learn_sizes(int value, const Shape& shape) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    if (const Atom* symbol = shape[axis].linear_symbol())
      known.sources.emplace(symbol->text, Knowledge::Source{value, axis, shape[axis]});
}

int Assembler::add_tensor(const Type& type, Place place, std::optional<int> blob) {
  const Ints largest = type.largest();
  if (type.rank() > highest_rank || std::ranges::any_of(largest, [](int64_t n) { return n > INT32_MAX; }))
    throw Error("{} is too large for the runtime, which allows {} axes of up to 2^31 - 1 elements", type, highest_rank)
        .help("reshape it in the model, or lower a bound with --bound");
  const int index = add(pte::Tensor{type.dtype, largest, range(0, type.rank()), !type.is_static(), blob});
  places_[index] = place;
  // Bounds are loose, so a view's may be above its source's.
  if (has_offset(index))
    buffers_[place.buffer].size = std::max(buffers_[place.buffer].size, place.offset + type.largest_bytes());
  return index;
}

int Assembler::constant(const Constant& constant) {
  // The runtime has no use for the data of an empty tensor, but wants a pointer.
  if (constant.type().count() == 0) return tensor(constant.type(), &constant);
  return add_tensor(constant.type(), {}, builder_.blob(constant));
}

int Assembler::tensor(const Type& type, const Constant* initial) {
  buffers_.push_back({.size = 1, .permanent = initial != nullptr});
  return add_tensor(type, {static_cast<int>(buffers_.size()) - 1},
                    initial ? std::optional(builder_.blob(*initial)) : std::nullopt);
}

int Assembler::lent(const Type& type) {
  buffers_.push_back({.size = 1});
  return add_tensor(type, {.buffer = static_cast<int>(buffers_.size()) - 1, .borrowed = true});
}

int Assembler::own_state(const Type& type, const Constant& initial) {
  const int index = tensor(type, &initial);
  if (state_plan_.own_arena == StatePlan::activations_arena) return index;
  Buffer& made = buffers_.back();
  made.arena = state_plan_.own_arena;
  made.offset = arena_sizes_[made.arena];
  arena_sizes_[made.arena] += align_up(made.size, state_alignment);
  return index;
}

int Assembler::shared_state(const Type& type, uint64_t offset) {
  buffers_.push_back({.size = 1, .permanent = true, .arena = StatePlan::shared_arena, .offset = offset});
  arena_sizes_[StatePlan::shared_arena] = state_plan_.shared_bytes;
  const int index = add_tensor(type, {static_cast<int>(buffers_.size()) - 1});
  std::get<pte::Tensor>(method.values[index]).zeroed = true;
  return index;
}

int Assembler::input(const Type& type, const Ints& memory_order, bool is_lent) {
  const Type declared = memory_order.empty() ? type : type.with(picked(type.shape, inverse(memory_order)));
  const int index = is_lent ? lent(declared) : tensor(declared);
  if (!memory_order.empty()) std::get<pte::Tensor>(method.values[index]).dim_order = memory_order;
  buffers_.back().first = buffers_.back().last = 0;
  method.inputs.push_back(index);
  learn_sizes(index, declared.shape);
  return index;
}

int Assembler::alias(int source, const Type& type, uint64_t offset) {
  Place place = places_[source];
  place.offset += offset;
  if (has_offset(source) && type.is_static()) return add_tensor(type, place);
  ensure(offset == 0, "only a planned tensor is aliased at an offset");
  place.borrowed = true;
  const int shape = sizes(type.shape), view = add_tensor(type, place);
  call("executorch_prim::et_view.default", {source, shape, view});
  return view;
}

bool Assembler::same_memory(int a, int b) const {
  return a == b || (buffer(a) >= 0 && buffer(a) == buffer(b) && places_[a].offset == places_[b].offset);
}

void Assembler::touch(int value) {
  const pte::Value& held = method.values[value];
  const auto* list = std::get_if<pte::TensorList>(&held);
  const auto* optional = std::get_if<pte::OptionalTensorList>(&held);
  if (list || optional)
    for (const int item : list ? list->items : optional->items)
      if (item >= 0) touch(item);
  if (buffer(value) < 0) return;
  Buffer& used = buffers_[buffer(value)];
  if (used.first < 0) used.first = position();
  used.last = position();
  touches_.push_back({position(), buffer(value)});
}

void Assembler::close_loop(int start) {
  for (auto at = touches_.rbegin(); at != touches_.rend() && at->position >= start; ++at)
    if (Buffer& each = buffers_[at->buffer]; each.first < start) each.last = position();
}

void Assembler::call(const std::string& kernel, std::vector<int> arguments) {
  const std::string_view signature = kernel_signature(kernel);
  if (signature.ends_with('R')) {
    std::vector<int> written;
    for (size_t k = 0; k < std::min(arguments.size(), signature.size()); ++k)
      if (signature[k] == 'O' || signature[k] == 'M') written.push_back(arguments[k]);
    arguments.push_back(written.size() == 1 ? written[0] : add(pte::TensorList{written}));
  }
  for (const int argument : arguments) touch(argument);
  const size_t dot = std::min(kernel.find('.'), kernel.size());
  method.instructions.emplace_back(
      pte::KernelCall{kernel.substr(0, dot), kernel.substr(std::min(dot + 1, kernel.size())), std::move(arguments)});
}

void Assembler::call_delegate(pte::Delegate delegate, std::vector<int> inputs, std::vector<int> outputs) {
  for (const std::vector<int>* list : {&inputs, &outputs})
    for (const int argument : *list) touch(argument);
  method.instructions.emplace_back(
      pte::DelegateCall{static_cast<int>(method.delegates.size()), std::move(inputs), std::move(outputs)});
  method.delegates.push_back(std::move(delegate));
}

int Assembler::copy_of(int value, const Type& type) {
  const int fresh = tensor(type);
  copy(value, fresh);
  return fresh;
}

// The runtime has no op that asserts. But every build of it has et_view, which returns an error if it is asked to
// view one element as none.
void Assembler::check_flag(int flag, const std::string& failure) {
  if (!probe_) {
    const Constant one(Tensor::of(DType::u8, {1}, Ints{0}));
    const int source = constant(one);
    probe_ = {source, add_tensor(one.type(), {.borrowed = true})};
  }
  method.notes->checks[position()] = failure;
  call("executorch_prim::et_view.default", {probe_->first, add(pte::IntList{{flag}}), probe_->second});
}

void Assembler::check_size(const Size& margin, const std::string& failure) {
  const int shifted = size(margin + 1);
  const int at_most_one = prim("executorch_prim::sym_min.Scalar", shifted, integer(1));
  check_flag(prim("executorch_prim::sym_max.Scalar", at_most_one, integer(0)), failure);
}

int Assembler::jump_unless(int condition, int destination) {
  touch(condition);
  method.instructions.emplace_back(pte::JumpFalse{condition, destination});
  return position() - 1;
}

void Assembler::plan_activations() {
  std::vector<Lifetime> lifetimes;
  for (const Buffer& each : buffers_) {
    emitted.buffers.push_back(each.permanent ? Lifetime{each.size, 0, position()}
                                             : Lifetime{each.size, std::max(each.first, 0), std::max(each.last, 0)});
    if (each.arena == StatePlan::activations_arena) lifetimes.push_back(emitted.buffers.back());
  }
  const MemoryPlan plan = plan_memory(lifetimes);
  auto next = plan.offsets.begin();
  for (Buffer& each : buffers_)
    if (each.arena == StatePlan::activations_arena) each.offset = *next++;
  arena_sizes_[StatePlan::activations_arena] = plan.size;
}

pte::Method Assembler::finish() {
  for (const int output : method.outputs) touch(output);
  plan_activations();
  // Until the file is written, the arenas lie end to end.
  std::map<int, uint64_t> starts;
  method.arena_size = arena_sizes_[StatePlan::activations_arena];
  for (int arena = StatePlan::shared_arena; arena <= arena_sizes_.rbegin()->first; ++arena) {
    starts[arena] = method.arena_starts.emplace_back(align_up(method.arena_size, state_alignment));
    method.arena_size = starts[arena] + arena_sizes_[arena];
  }
  for (int value = 0; value < places_.size(); ++value) {
    if (!has_offset(value)) continue;
    auto& planned = std::get<pte::Tensor>(method.values[value]);
    const Buffer& under = buffers_[buffer(value)];
    planned.buffer = buffer(value);
    planned.offset = starts[under.arena] + under.offset + places_[value].offset;
  }
  return std::move(method);
}

}  // namespace ptec::inline backends

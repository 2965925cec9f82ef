#include "import/pte/memory.h"

#include <algorithm>

#include "import/scope.h"
#include "ops/create.h"
#include "ops/shape.h"
#include "ops/state.h"

namespace ptec::inline importing {
namespace {

constexpr int most_borrowings = 64;

Error overwritten(int index) { return Error("it reads value {}, which is not computed or was overwritten", index); }

}  // namespace

Memory::Memory(const pte::Program& program, const pte::Method& method, Graph& top)
    : program_(program), method_(method), frames_{{&top}} {
  for (int index = 0; index < std::ssize(method.values); ++index)
    if (const auto* t = std::get_if<pte::Tensor>(&declared(index)); t && t->blob && t->offset && product(t->sizes) > 0)
      state_at_.emplace(*t->offset, index);
  if (!method.notes || method.arena_starts.empty()) return;
  // ptec puts only state in the later arenas, and declares each buffer before its aliases.
  for (int index = 0; index < std::ssize(method.values); ++index) {
    const auto* t = std::get_if<pte::Tensor>(&declared(index));
    if (!t || t->offset < method.arena_starts[0] || product(t->sizes) == 0) continue;
    const auto above = state_at_.upper_bound(*t->offset);
    if (above == state_at_.begin() || !overlap(std::prev(above)->second, index)) state_at_.emplace(*t->offset, index);
  }
}

void Memory::enter(Graph& body, const Values& captured) {
  body.set_origin(graph().origin());
  frames_.push_back({&body});
  for (const Value x : captured) local(x);
}

Values Memory::leave() {
  const Values captured = frames_.back().captured;
  frames_.pop_back();
  Values outside;
  for (const Value x : captured) outside.push_back(local(x));
  return outside;
}

Value Memory::local(Value x) { return local(x, frames_.size() - 1); }

Value Memory::local(Value x, size_t depth) {
  Frame& frame = frames_[depth];
  if (&x.graph() == frame.graph) return x;
  if (x.constant()) return frame.graph->add(*x.constant());
  ensure(depth > 0, "a value belongs to the graph or to one around it");
  const Value outside = local(x, depth - 1);
  Value& input = frame.inputs[{&outside.graph(), outside.id()}];
  if (!input) frame.captured.push_back(outside);
  return input ? input : input = frame.graph->add_input(x.type());
}

const pte::Tensor& Memory::declared_tensor(int index) const {
  require(is_tensor(index), "value {} is not a tensor", index);
  return std::get<pte::Tensor>(declared(index));
}

Type Memory::declared_type(int index) const {
  const pte::Tensor& tensor = declared_tensor(index);
  Type type{part_dtype(tensor.dtype), shape_of(tensor.sizes)};
  if (is_complex(tensor.dtype)) type.shape.emplace_back(2);
  return type;
}

Ints Memory::memory_order(int index) const {
  Ints order = declared_tensor(index).dim_order;
  if (is_complex(declared_tensor(index).dtype)) order.push_back(std::ssize(order));
  return order;
}

Constant Memory::stored(int index) const {
  const Type type = declared_type(index);
  const std::optional<int> blob = declared_tensor(index).blob;
  // Hosts that use ExecuTorch's Module start with an arena of zeros.
  if (!blob)
    return {type, 0, [type] {
              const Tensor zeros(type.dtype, fixed(type.shape));
              std::fill_n(zeros.data(), zeros.bytes().size(), std::byte{0});
              return zeros;
            }};
  const Ints order = memory_order(index);
  const Constant laid =
      Constant::stored(type.with(picked(type.shape, order)), program_.blobs[*blob].hash, program_.blobs[*blob].load());
  return std::ranges::is_sorted(order) ? laid : Constant::derive(Permute{inverse(order)}, {laid});
}

Value Memory::state(int index) {
  Value& read = states_[index];
  if (read) return read;
  state_at_.emplace(*declared_tensor(index).offset, index);
  // If a body is being imported, its own node comes later.
  read = frames_[0].graph->add(ReadState{fmt::format("state{}", index), stored(index)});
  return read;
}

// The tensor that lies over part of what another wrote.
Value Memory::aliased(int index, uint64_t start, const Region& region) {
  if (!region.value) throw overwritten(index);
  if (region.writer == index) return region.value;
  Type type = declared_type(index);
  const Value whole = permute(local(region.value), memory_order(region.writer));
  if (const auto slot = contents.slots.find(index); slot != contents.slots.end() && slot->second.value)
    type = slot->second.value.type();
  else if (declared_tensor(index).dynamic && type == declared_type(region.writer))
    type = region.value.type();
  const int64_t skipped = static_cast<int64_t>(*declared_tensor(index).offset - start), width = byte_size(type.dtype);
  if (whole.dtype() != type.dtype || skipped % width || (whole.type().count() - type.count()).upper() < skipped / width)
    throw overwritten(index);
  const Value part = skipped == 0 && whole.type().count() == type.count()
                         ? whole
                         : slice(flatten(whole), 0, skipped / width, type.count());
  return permute(reshape(part, picked(type.shape, memory_order(index))), inverse(memory_order(index)));
}

bool Memory::overlap(int a, int b) const {
  const auto slot = contents.slots.find(b);
  if (!is_tensor(b) || (slot != contents.slots.end() && (slot->second.source >= 0 || slot->second.detached)))
    return false;
  const std::optional<uint64_t> first = declared_tensor(a).offset, second = declared_tensor(b).offset;
  return first && second && *first < *second + declared_type(b).largest_bytes() &&
         *second < *first + declared_type(a).largest_bytes();
}

Value Memory::held(int index, int depth) {
  const pte::Tensor& tensor = declared_tensor(index);
  const auto found = contents.slots.find(index);
  const Slot slot = found == contents.slots.end() ? Slot{} : found->second;
  if (slot.source >= 0) {
    require(depth < most_borrowings, "value {} is a view of itself", index);
    const Value source = held(slot.source, depth + 1);
    return slot.shape ? reshape(permute(local(source), memory_order(slot.source)), *slot.shape) : source;
  }
  for (const int under : slot.backing)
    for (const int later : std::span(written).subspan(slot.since))
      if (overlap(under, later)) throw overwritten(index);
  if (slot.value && (slot.detached || !tensor.offset || product(tensor.sizes) == 0)) return slot.value;
  if (product(tensor.sizes) == 0 || (tensor.blob && !tensor.offset)) return graph().add(stored(index));
  if (!tensor.offset) throw overwritten(index);
  if (auto above = contents.regions.upper_bound(*tensor.offset);
      above != contents.regions.begin() && (--above)->second.end > *tensor.offset)
    return aliased(index, above->first, above->second);
  if (auto above = state_at_.upper_bound(*tensor.offset); above != state_at_.begin()) {
    const auto [start, owner] = *--above;
    if (const uint64_t end = start + declared_type(owner).largest_bytes(); end > *tensor.offset)
      return aliased(index, start, {end, owner, state(owner)});
  }
  return state(index);
}

Number Memory::number(int index) {
  if (const auto slot = contents.slots.find(index); slot != contents.slots.end() && !is_tensor(index)) {
    if (slot->second.size) return *slot->second.size;
    if (!slot->second.value) throw overwritten(index);
    return local(slot->second.value);
  }
  if (const auto* integer = std::get_if<int64_t>(&declared(index))) return *integer;
  if (const auto* flag = std::get_if<bool>(&declared(index))) return scalar(graph(), DType::boolean, *flag);
  const auto* real = std::get_if<double>(&declared(index));
  require(real != nullptr, "value {} is not a number", index);
  return scalar(graph(), DType::f64, *real);
}

Size Memory::size(int index) {
  const Number held = number(index);
  require(std::holds_alternative<Size>(held), "value {} is not an integer", index);
  return std::get<Size>(held);
}

Shape Memory::sizes(int list) {
  const auto* items = std::get_if<pte::IntList>(&declared(list));
  require(items != nullptr, "value {} is not a list of integers", list);
  Shape shape;
  for (const int item : items->items) shape.push_back(size(item));
  return shape;
}

Value Memory::value_of(const Number& number) const {
  const auto* size = std::get_if<Size>(&number);
  return size ? size_value(graph(), *size) : std::get<Value>(number);
}

void Memory::occupy(int index, Value x) {
  const uint64_t start = *declared_tensor(index).offset, end = start + declared_type(index).largest_bytes();
  if (start == end) return;
  auto& regions = contents.regions;
  auto at = regions.upper_bound(start);
  if (at != regions.begin() && std::prev(at)->second.end > start) --at;
  while (at != regions.end() && at->first < end) {
    const auto [first, last] = std::pair(at->first, at->second.end);
    at = regions.erase(at);
    if (first < start) regions[first] = {start, -1};
    if (last > end) regions[end] = {last, -1};
  }
  regions[start] = {end, index, x};
}

void Memory::write(int index, Value x) {
  Slot* slot = &contents.slots[index];
  for (int depth = 0; slot->source >= 0; ++depth, slot = &contents.slots[index = slot->source]) {
    require(depth < most_borrowings, "value {} is a view of itself", index);
    const Ints order = memory_order(slot->source);
    if (x && slot->shape) x = permute(reshape(x, picked(tensor(slot->source).shape(), order)), inverse(order));
  }
  written.push_back(index);
  if (!is_tensor(index)) return void(*slot = {x});
  const pte::Tensor& tensor = declared_tensor(index);
  const Type type = declared_type(index);
  require(!tensor.blob || tensor.offset, "it writes to the constant {}", index);
  if (x) {
    const bool fits = tensor.dynamic ? x.rank() == type.rank() && x.type().count().lower() <= type.count().value()
                                     : std::ranges::equal(x.shape(), type.shape, may_equal);
    require(fits && x.dtype() == type.dtype, "it gives {}, where the program has {}{}", x.type(),
            tensor.dynamic ? "at most " : "", type);
    if (!tensor.dynamic) x = reshape(x, type.shape);
  }
  slot->value = x;
  if (tensor.offset && !slot->detached) occupy(index, x);
}

void Memory::write(int index, const Size& size) {
  require(!is_tensor(index), "value {} is not a number", index);
  contents.slots[index] = {.size = size};
  written.push_back(index);
}

void Memory::view(int index, int source, const Shape& shape) {
  const Value x = tensor(source);
  require(declared_type(index).dtype == x.dtype(), "it views {} as {}", x.type(), declared_type(index));
  const Slot& under = contents.slots[source];
  contents.slots[index] = {.source = under.source >= 0 ? under.source : source,
                           .shape = reshape(x, resolve_shape(shape, x)).shape()};
  written.push_back(index);
}

void Memory::move(int from, int to) {
  if (from == to) return;
  if (is_tensor(from)) {
    const Slot& under = contents.slots[from];
    require(declared_tensor(to).dtype == declared_tensor(from).dtype, "it moves a tensor to one of another dtype");
    contents.slots[to] = under.source >= 0 ? under : Slot{.source = from};
    return written.push_back(to);
  }
  const auto* sources = std::get_if<pte::TensorList>(&declared(from));
  const auto* targets = std::get_if<pte::TensorList>(&declared(to));
  if (!sources || !targets || sources->items.size() != targets->items.size())
    return std::visit([&](const auto& held) { write(to, held); }, number(from));
  for (size_t k = 0; k < sources->items.size(); ++k) {
    declared_tensor(sources->items[k]);
    move(sources->items[k], targets->items[k]);
  }
}

bool Memory::is_current(int index) const {
  const auto slot = contents.slots.find(index);
  if (!is_tensor(index)) return slot == contents.slots.end() || slot->second.value || slot->second.size;
  if (slot != contents.slots.end() && slot->second.source >= 0) return true;
  const bool has_value = slot != contents.slots.end() && slot->second.value;
  const std::optional<uint64_t> offset = declared_tensor(index).offset;
  if (!offset || (has_value && (slot->second.detached || product(declared_tensor(index).sizes) == 0))) return has_value;
  const auto region = contents.regions.find(*offset);
  if (region == contents.regions.end()) return state_at_.contains(*offset) && state_at_.at(*offset) == index;
  return region->second.writer == index && region->second.value;
}

void Memory::spoil(int index) {
  contents.slots[index] = {};
  if (is_tensor(index) && declared_tensor(index).offset) occupy(index, {});
}

void Memory::rebind(int index, Value x, bool detached) {
  contents.slots[index] = {.detached = detached};
  write(index, x);
}

void Memory::write_state() {
  for (const auto& [index, initial] : std::map(states_))
    if (const auto region = contents.regions.find(*declared_tensor(index).offset);
        region != contents.regions.end() && region->second.value &&
        region->second.value.type().count() == initial.type().count() &&
        region->second.value.dtype() == initial.dtype())
      graph().add_node(WriteState{initial.from<ReadState>()->name}, {reshape(tensor(index), initial.shape())});
}

}  // namespace ptec::inline importing

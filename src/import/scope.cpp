#include "import/scope.h"

#include <algorithm>

#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// A view between a complex tensor and a real one works on the parts side by side.
bool repacks(const Alias& view) { return !view.parts.imaginary != !view.base->parts.imaginary; }
Value packed(const Parts& parts) { return parts.imaginary ? stack({parts.real, parts.imaginary}, -1) : parts.real; }
Parts unpacked(Value x, const Parts& like) {
  return like.imaginary ? Parts{select(x, -1, 0), select(x, -1, 1)} : Parts{x};
}

// `base`, with the part that `view` shows of it set to `updated`. Null unless it only reshapes, permutes and slices.
Value undo(const std::function<Value(Value)>& view, Value base, Value updated) {
  Value undone = updated, at = view(base);
  while (at != base && !at.producer().inputs().empty()) {
    const Value before = at.producer().input();
    if (at.from<Reshape>())
      undone = reshape(undone, before.shape());
    else if (const auto* moved = at.from<Permute>())
      undone = permute(undone, inverse(moved->order));
    else if (const auto* cut = at.from<Slice>())
      undone = replace_slice(before, cut->axis, cut->start, cut->step, undone);
    else
      break;
    at = before;
  }
  return at == base ? undone : Value();
}

// The same for a chain of any views, listed from the last to the first, by seeing which positions they pick.
Value put_through(const std::vector<Alias*>& chain, Value base, Value updated) {
  Value positions = reshape(iota(base.graph(), base.type().count()), base.shape());
  for (size_t k = chain.size(); k-- > 0;) positions = chain[k]->view(positions);
  return reshape(put(flatten(base), 0, positions, flatten(updated)), base.shape());
}

// A model that keeps viewing and writing one tensor makes ever longer chains of views, and carrying each write to the
// root would take quadratic time. So one this far from the root waits until a base is read.
bool write_can_wait(Alias& alias) {
  constexpr int shortest_chain = 16;
  const Alias* above = &alias;
  for (int k = 0; k < shortest_chain; ++k) {
    above = above->base;
    if (!above) return false;
  }
  std::vector<Alias*> untried;
  for (Alias* at = &alias; at->base && !at->undoable.has_value(); at = at->base) untried.push_back(at);
  for (; !untried.empty(); untried.pop_back()) {
    Alias& view = *untried.back();
    view.undoable =
        view.base->undoable.value_or(true) && !repacks(view) && undo(view.view, view.base->parts.real, view.parts.real);
  }
  return *alias.undoable;
}

// Each base that is behind is still right outside its view, so the writes that waited go back as one.
void catch_up(Alias& alias) {
  for (Alias*& view = alias.memory->ahead; alias.behind; view = view->base) {
    Alias& base = *view->base;
    for (Value Parts::* part : {&Parts::real, &Parts::imaginary})
      if (base.parts.*part) base.parts.*part = undo(view->view, base.parts.*part, view->parts.*part);
    base.behind = false;
    base.writes_seen = base.memory->writes;
  }
}

}  // namespace

Parts read(Alias& alias) {
  std::vector<Alias*> stale;
  Alias* at = &alias;
  for (; at->base && !at->behind && at->writes_seen != at->memory->writes; at = at->base) stale.push_back(at);
  catch_up(*at);
  for (; !stale.empty(); stale.pop_back()) {
    Alias& view = *stale.back();
    const Parts& base = view.base->parts;
    view.parts = repacks(view) ? unpacked(view.view(packed(base)), view.parts)
                               : Parts{view.view(base.real), base.imaginary ? view.view(base.imaginary) : Value()};
    view.writes_seen = view.memory->writes;
  }
  if (!alias.parts.real && alias.load) alias.parts = alias.load();
  require(static_cast<bool>(alias.parts.real), "it uses a result that is only meant for training");
  return alias.parts;
}

void write(Alias& alias, Parts parts) {
  if (alias.memory->entangled)
    throw Error("it writes in place to memory that is also viewed as another dtype or as its conjugate")
        .help("clone() the tensor before that view or this write");
  read(alias);
  if (write_can_wait(alias)) {
    alias.parts = parts;
    alias.writes_seen = ++alias.memory->writes;
    alias.memory->ahead = &alias;
    for (Alias* at = alias.base; at && !at->behind; at = at->base) at->behind = true;
    return;
  }
  for (Alias* at = alias.base; at; at = at->base) catch_up(*at);
  const int writes = ++alias.memory->writes;
  std::vector<Alias*> chain;
  Parts written = parts;
  for (Alias* at = &alias; at; at = at->base) {
    at->parts = parts;
    at->writes_seen = writes;
    if (!at->base) break;
    const Parts base = at->base->parts;
    if (repacks(*at)) {
      written = parts = unpacked(undo(at->view, packed(base), packed(parts)), base);
      chain.clear();
      continue;
    }
    chain.push_back(at);
    const auto carried = [&](Value Parts::* part) {
      if (!(base.*part)) return Value();
      if (const Value undone = undo(at->view, base.*part, parts.*part)) return undone;
      // This view may show an element twice. So only what was written goes back, and the views are made again.
      for (Alias* view : chain) view->writes_seen = -1;
      return put_through(chain, base.*part, written.*part);
    };
    parts = {carried(&Parts::real), carried(&Parts::imaginary)};
  }
}

Alias& Scope::operator[](const std::string& name) const {
  const auto found = names_.find(name);
  require(found != names_.end(), "the graph uses {} before it is defined", name);
  return *found->second;
}

Alias& Scope::bind(const std::string& name, Parts parts) {
  const std::pmr::polymorphic_allocator<> pooled(&state.pool);
  return *(names_[name] = &state.aliases.emplace_back(Alias{parts, std::allocate_shared<Alias::Memory>(pooled)}));
}

const pt2::TensorMeta& Scope::meta(const std::string& name) const {
  const auto found = source.tensors.find(name);
  require(found != source.tensors.end(), "the graph does not say what {} is", name);
  return found->second;
}

Type Scope::type(const std::string& name) const {
  const pt2::TensorMeta& about = meta(name);
  if (!about.dtype)
    throw Error("the dtype {} is not supported", about.foreign_dtype)
        .help("convert {} to a standard float or integer type", name);
  if (!about.strided) throw Error("sparse tensors are not supported").help("convert {} with to_dense()", name);
  const DType dtype = part_dtype(*about.dtype);
  return {state.options.all_f32 && is_float(dtype) ? DType::f32 : dtype, state.symbols.sizes(about.sizes)};
}

const pt2::Expr& Scope::expression(const std::string& name) const {
  const auto found = source.scalars.find(name);
  require(found != source.scalars.end(), "the graph does not say what {} is", name);
  return found->second;
}

Parts Scope::parts(const pt2::Argument& argument) const {
  if (const auto* ref = argument.as<pt2::Ref>()) {
    if (ref->kind == pt2::Ref::Kind::tensor) return read((*this)[ref->name]);
    const DType dtype = ref->kind == pt2::Ref::Kind::sym_int    ? DType::i64
                        : ref->kind == pt2::Ref::Kind::sym_bool ? DType::boolean
                                                                : DType::f64;
    return {cast(state.symbols.value(expression(ref->name), graph), dtype)};
  }
  if (const auto* flag = argument.as<bool>()) return {scalar(graph, DType::boolean, *flag)};
  if (const auto* integer = argument.as<int64_t>()) return {size_value(graph, *integer)};
  if (const auto* real = argument.as<double>()) return {scalar(graph, DType::f64, *real)};
  if (const auto* z = argument.as<pt2::Complex>())
    return {scalar(graph, DType::f64, z->real), scalar(graph, DType::f64, z->imag)};
  const auto* unknown = argument.as<pt2::Unknown>();
  throw Error("it has {} where a tensor or a number belongs", unknown ? unknown->what : "something else");
}

DType part_dtype(DType dtype) { return dtype == DType::c64 ? DType::f32 : dtype == DType::c128 ? DType::f64 : dtype; }

Parts stored_parts(Graph& graph, const StoredTensor& tensor, bool all_f32) {
  const Constant stored = stored_constant(tensor);
  const DType dtype = stored.type().dtype;
  const Value whole = graph.add(
      all_f32 && is_float(dtype) && dtype != DType::f32 ? Constant::derive(Cast{DType::f32}, {stored}) : stored);
  if (!is_complex(tensor.dtype)) return {whole};
  return {select(whole, -1, 0), select(whole, -1, 1)};
}

// A complex one gets a last axis of two.
Constant stored_constant(const StoredTensor& tensor) {
  StoredTensor real = tensor;
  if (is_complex(tensor.dtype)) {
    real.dtype = part_dtype(tensor.dtype);
    for (int64_t& stride : real.strides) stride *= 2;
    real.offset *= 2;
    real.sizes.push_back(2);
    real.strides.push_back(1);
  }
  uint64_t hash = mix_hash(mix_hash(real.storage->checksum(), real.storage->size()), real.offset);
  for (const int64_t stride : real.strides) hash = mix_hash(hash, stride);
  return {{real.dtype, shape_of(real.sizes)}, hash, [real] {
            const Bytes bytes = real.storage->load();
            Tensor loaded = Tensor::from_view(real.dtype, real.sizes, bytes, real.offset, real.strides);
            // Checking touched the whole storage, of which only this view is wanted.
            if (loaded.data() != bytes.data() || loaded.bytes().size() != bytes.size()) bytes.release();
            return loaded;
          }};
}

}  // namespace ptec::inline importing

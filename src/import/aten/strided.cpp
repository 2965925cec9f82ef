// Views that depend on how PyTorch laid a tensor out in memory.
#include <algorithm>
#include <numeric>

#include "import/aten/movement.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// Where the first argument's elements are in its storage.
struct Storing {
  explicit Storing(Call& c) : sizes(c.self().shape()) {
    require(c.is_tensor("self"), "its argument self is not a tensor");
    const pt2::TensorMeta& meta = c.scope.meta(c.raw("self")->as<pt2::Ref>()->name);
    strides = c.scope.state.symbols.sizes(meta.strides);
    offset = c.scope.state.symbols.size(meta.offset);
    require(strides.size() == sizes.size(), "the export records no strides for its input");
  }

  // The axes from the outermost in memory to the innermost, if there are no gaps or overlaps.
  std::optional<Ints> dense_order() const {
    Ints order, left = range(0, std::ssize(sizes));
    for (Size run = 1; !left.empty();) {
      const auto next = std::find_if(left.rbegin(), left.rend(),
                                     [&](int64_t axis) { return sizes[axis] == 1 || strides[axis] == run; });
      if (next == left.rend()) return std::nullopt;
      run = run * sizes[*next];
      order.insert(order.begin(), *next);
      std::erase(left, order[0]);
    }
    return order;
  }

  Shape sizes, strides;
  Size offset;
};

Error outside_error() {
  return Error("it reaches memory outside its input")
      .help("apply it to the whole tensor, or call contiguous() on its input first");
}

Ints addresses(const Shape& shape, const Shape& strides, int64_t offset) {
  const Ints sizes = fixed(shape), steps = fixed(strides);
  limits::table.check(product(sizes));
  Ints all, index(sizes.size());
  for (bool more = product(sizes) > 0; more; more = next_index(index, sizes))
    all.push_back(std::inner_product(index.begin(), index.end(), steps.begin(), offset, checked_add, checked_mul));
  return all;
}

// What as_strided picks: positions in the first argument, once that is permuted to `order` and flattened.
struct Picks {
  explicit Picks(Call& c) {
    const Storing from(c);
    const Shape sizes = c.sizes("size"), strides = c.sizes("stride");
    require(sizes.size() == strides.size(), "it needs one stride for each size");
    const Size start = c.size("storage_offset", from.offset) - from.offset;
    const std::optional<Ints> dense = from.dense_order();
    order = dense.value_or(range(0, std::ssize(from.sizes)));
    if (!dense) {
      std::unordered_map<int64_t, int64_t> position_at;
      int64_t next = 0;
      for (const int64_t address : addresses(from.sizes, from.strides, 0)) position_at.emplace(address, next++);
      Ints picks = addresses(sizes, strides, start.value());
      for (int64_t& pick : picks) {
        if (!position_at.contains(pick)) throw outside_error();
        pick = position_at[pick];
      }
      positions = reshape(constant(c.graph(), picks), sizes);
      return;
    }
    Size last = start;
    positions = size_value(c.graph(), start);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      positions = unsqueeze(positions, -1) + iota(c.graph(), sizes[axis]) * size_value(c.graph(), strides[axis]);
      last = last + (sizes[axis] - 1) * strides[axis];
    }
    if (product(sizes) != 0 && (start.upper() < 0 || (last - product(from.sizes)).lower() >= 0)) throw outside_error();
  }
  Ints order;
  Value positions;
};

Value strided(Call& c) {
  const Picks picks(c);
  return take(flatten(permute(c.self(), picks.order)), 0, picks.positions);
}

Value strided_scatter(Call& c) {
  const Picks picks(c);
  const Value x = permute(c.self(), picks.order);
  const Value written = put(flatten(x), 0, picks.positions, flatten(c.tensor("src", x.dtype())));
  return permute(reshape(written, x.shape()), inverse(picks.order));
}

Value resized(Call& c) {
  c.ignore({"size", "the_template"});
  const Value x = c.self();
  const Type result = c.result();
  if (x.shape() == result.shape) return x;
  if (x.type().count() == 0) return full(c.graph(), result, 0);
  const Storing from(c);
  const std::optional<Ints> order = from.dense_order();
  const bool grows = (result.count() - x.type().count()).upper() > 0;
  if (!order || (grows && c.scope[c.raw("self")->as<pt2::Ref>()->name].base)) throw outside_error();
  const auto* format = c.has("memory_format") ? c.raw("memory_format")->as<pt2::MemoryFormat>() : nullptr;
  if (format && *format != pt2::MemoryFormat::contiguous)
    throw Error("it is not supported with a memory format").help("use reshape() and permute()");
  return reshape(pad(flatten(permute(x, *order)), 0, 0, result.count() - x.type().count()), result.shape);
}

// Integers are split or joined as on a little-endian machine.
Value reinterpreted(Call& c) {
  const Value x = c.self();
  if (x.dtype() == c.dtype()) return x;
  if (is_float(x.dtype()) || is_float(c.dtype()))
    throw Error("viewing the bits of {} as {} is not supported", x.dtype(), c.dtype())
        .help("convert the values with to(), or take this view outside the model");
  const int64_t from = 8 * byte_size(x.dtype()), to = 8 * byte_size(c.dtype());
  if (from == to) return x;
  const Value wide = cast(x, DType::i64);
  const int64_t bits = std::min(from, to), count = std::max(from, to) / bits;
  const Value shifts = iota(c.graph(), count) * bits, ones = size_value(c.graph(), (int64_t{1} << bits) - 1);
  if (from > to) return flatten(binary(Binary::shift_right, unsqueeze(wide, -1), shifts) & ones, -2);
  const Value pieces = binary(Binary::shift_left, unflatten(wide & ones, -1, {c.result().size(-1), count}), shifts);
  Value joined = select(pieces, -1, 0);
  for (int64_t k = 1; k < count; ++k) joined = joined | select(pieces, -1, k);
  return joined;
}

const Importers strided_importers{
    {"as_strided", strided, Importer::view | Importer::linear},
    {"as_strided_scatter", strided_scatter, Importer::linear},
    {"resize resize_as", resized, Importer::view | Importer::linear},
    {"view.dtype", reinterpreted, Importer::view},
};

}  // namespace
}  // namespace ptec::inline importing

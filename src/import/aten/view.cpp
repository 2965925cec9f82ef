// Ops whose result aliases their input, always or when the strides allow.
#include <algorithm>

#include "import/aten/movement.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

constexpr unsigned view = Importer::view | Importer::linear, view_or_copy = Importer::view_or_copy | Importer::linear;

// For ops that keep the order of elements: the recorded shape says all that their arguments do.
Value reshaped(Call& c) {
  c.ignore({"size", "shape", "sizes", "stride", "other", "dim", "start_dim", "end_dim"});
  return reshape(c.self(), c.result().shape);
}

Value expanded(Call& c) {
  c.ignore({"size", "other", "implicit"});
  return expand(c.self(), c.result().shape);
}

Value sliced(Call& c) {
  const Value x = c.self();
  const int64_t axis = c.axis("dim", x.rank(), 0);
  c.ignore({"end", "length"});
  const Size length = c.result().size(axis), start = max(from_start(c.size("start", 0), x.size(axis)), 0);
  return slice(x, axis, length == 0 ? 0 : start, length, c.integer("step", 1));
}

// Consecutive pieces, whose sizes are recorded.
Values pieces(Call& c) {
  const Value x = c.self();
  const int64_t axis = c.axis("dim", x.rank(), 0);
  c.ignore({"split_size", "split_sizes", "chunks", "sections"});
  Values parts;
  Size start;
  for (size_t k = 0; k < c.result_names().size(); ++k) {
    const Size length = c.name() == "unbind" ? 1 : c.result(k).size(axis);
    parts.push_back(reshape(slice(x, axis, start, length), c.result(k).shape));
    start = start + length;
  }
  return parts;
}

Value permuted(Call& c) {
  Ints order = c.integers("dims");
  for (int64_t& axis : order) axis = normalize_axis(axis, std::ssize(order));
  return permute(c.self(), order);
}

Value transposed(Call& c, int64_t a, int64_t b) { return c.self().rank() < 2 ? c.self() : transpose(c.self(), a, b); }

// Pieces between positions, which need not ascend.
Values cut(Call& c) {
  if (c.is_tensor("tensor_indices_or_sections"))
    throw Error("it cannot split at positions that a tensor gives").help("give the positions as Python numbers");
  const Value x = c.self();
  const int64_t axis = c.name() == "tensor_split" ? c.axis("dim", x.rank(), 0)
                       : c.name() == "dsplit"     ? 2
                                                  : c.name() == "hsplit" && x.rank() > 1;
  c.ignore({"sections"});
  const Shape cuts = c.sizes("indices");
  Values parts;
  Size start;
  for (size_t k = 0; k < c.result_names().size(); ++k) {
    const Size length = c.result(k).size(axis);
    parts.push_back(slice(x, axis, length == 0 ? 0 : start, length));
    start = k < cuts.size() ? max(from_start(cuts[k], x.size(axis)), 0) : start + length;
  }
  return parts;
}

Value narrowed_at_tensor(Call& c) {
  const Value x = c.self();
  const int64_t axis = c.axis("dim", x.rank());
  return take(x, axis, iota(c.graph(), c.size("length")) + wrap_positions(c.tensor("start"), x.size(axis)));
}

Value moved(Call& c) {
  const Value x = c.self();
  const Ints from = c.integers("source"), to = c.integers("destination");
  require(from.size() == to.size(), "it needs one destination for each axis");
  if (x.rank() == 0) return x;
  Ints order(x.rank(), -1);
  for (size_t k = 0; k < from.size(); ++k) order[normalize_axis(to[k], x.rank())] = normalize_axis(from[k], x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (const auto gap = std::ranges::find(order, -1); gap != order.end() && std::ranges::count(order, axis) == 0)
      *gap = axis;
  return permute(x, order);
}

Value reversed_axes(Call& c) {
  Ints order = range(0, c.self().rank());
  std::ranges::reverse(order);
  return permute(c.self(), order);
}

Value diagonal(Call& c) {
  const Value x = c.self();
  const int64_t first = c.name() == "diagonal" ? 0 : -2;
  return diagonal_of(x, c.integer("offset", 0), c.axis("dim1", x.rank(), first), c.axis("dim2", x.rank(), first + 1),
                     c.result().size(-1));
}

Value unfolded(Call& c) {
  const Value x = with_rank(c.self(), 1);
  const Value windows = sliding_windows(x, c.axis("dimension", x.rank()), c.size("size"), c.integer("step"));
  return c.self().rank() == 0 ? slice(flatten(c.self()), 0, 0, c.size("size")) : windows;
}

// Each result is a view of the tensor at its place in the list.
Values each_viewed(Call& c) {
  Values all = c.tensors(c.first());
  const bool swapped = c.text("indexing", "ij") == "xy" && all.size() > 1;
  for (int64_t k = 0; k < std::ssize(all); ++k) {
    const Shape shape = c.result(k).shape;
    if (c.name() == "meshgrid") all[k] = along(all[k], swapped && k < 2 ? 1 - k : k, std::ssize(all));
    all[k] = c.name().starts_with("atleast") ? reshape(all[k], shape) : expand(all[k], shape);
  }
  return all;
}

const Importers view_importers{
    {"alias detach resolve_conj resolve_neg", [](Call& c) { return c.self(); }, view},
    {"real conj _conj", [](Call& c) { return c.self(); }, Importer::view},
    {"contiguous to type_as",
     [](Call& c) {
       c.ignore({"copy", "other"});
       return c.self();
     },
     view_or_copy},
    {"view _unsafe_view view_as squeeze unsqueeze unflatten _reshape_alias", reshaped, view},
    {"reshape reshape_as flatten ravel", reshaped, view_or_copy},
    {"expand expand_as broadcast_to", expanded, view},
    {"permute", permuted, view},
    {"swapaxes", [](Call& c) { return transposed(c, c.integer("axis0"), c.integer("axis1")); }, view},
    {"transpose swapdims", [](Call& c) { return transposed(c, c.integer("dim0"), c.integer("dim1")); }, view},
    {"t mT mH adjoint matrix_H", [](Call& c) { return transposed(c, -2, -1); }, view},
    {"slice narrow.default", sliced, view},
    {"narrow.Tensor", narrowed_at_tensor, view},
    {"numpy_T", reversed_axes, view},
    {"movedim moveaxis", moved, view},
    {"diagonal linalg_diagonal", diagonal, view},
    {"unfold", unfolded, view},
    {"tensor_split hsplit vsplit dsplit", cut, view},
    {"atleast_1d atleast_2d atleast_3d broadcast_tensors meshgrid", each_viewed, view},
    {"select",
     [](Call& c) {
       const int64_t axis = c.axis("dim", c.self().rank());
       return select(c.self(), axis, from_start(c.size("index"), c.self().size(axis)));
     },
     view},
    {"split split_with_sizes chunk unbind unsafe_split unsafe_chunk unsafe_split_with_sizes", pieces, view},
};

}  // namespace
}  // namespace ptec::inline importing

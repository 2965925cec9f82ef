// Reading and writing by positions and masks.
#include <algorithm>

#include "import/aten/movement.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

bool is_mask(Value index) { return index && (index.dtype() == DType::boolean || index.dtype() == DType::u8); }

int64_t most_elements(Value x) { return x.type().count().upper(); }

// The flat positions of the true elements.
Value true_positions(Value mask, const Size& count) {
  if (mask.type().count() == 0) return iota(mask.graph(), 0);
  return flatten(add_op(Nonzero{count}, {flatten(cast(mask, DType::boolean))}));
}

// x[indices] as one lookup: the indexed axes are brought together and merged into `axis` of `table`.
struct Lookup {
  // With `recorded`, the call's result is the lookup's, so the export has a name for the count of a mask.
  Lookup(Call& c, Value x, const Values& indices, bool recorded) {
    std::vector<std::pair<Value, Size>> steps;  // Each index, and how many elements it chooses from.
    Ints indexed;
    int64_t next = 0, new_axes = 0;
    for (const Value index : indices) {
      const int64_t covered = is_mask(index) ? index.rank() : 1;
      if (covered == 0) x = unsqueeze(x, next);
      const int64_t end = next + std::max<int64_t>(covered, 1);
      require(end <= x.rank(), "it has more indices than {} has axes", x.type());
      if (index) {
        steps.emplace_back(index, product(x.shape(), next, end));
        for (int64_t k = next; k < end; ++k) indexed.push_back(k);
        new_axes = std::max(new_axes, is_mask(index) ? 1 : index.rank());
      }
      next = end;
    }
    require(!indexed.empty(), "it has no index");
    // As in NumPy, the result's new axes go first unless the indexed ones are neighbours.
    axis = indexed.back() - indexed[0] + 1 == std::ssize(indexed) ? indexed[0] : 0;
    order = range(0, x.rank());
    std::erase_if(order, [&](int64_t k) { return std::ranges::binary_search(indexed, k); });
    order.insert(order.begin() + axis, indexed.begin(), indexed.end());
    moved = permute(x, order);
    table = flatten(moved, axis, axis + std::ssize(indexed) - 1);

    // Indices broadcast, so a mask beside a longer index has as many true elements, or one.
    std::optional<Size> count;
    for (const auto& [index, size] : steps)
      if (!is_mask(index) && index.rank() > 0 && index.size(-1) != 1) count = index.size(-1);
    for (const auto& [index, size] : steps) {
      Value at;
      if (!is_mask(index)) {
        at = wrap_positions(index, size);
      } else if (count) {
        at = expand(true_positions(index, c.data_size(most_elements(index))), {*count});
      } else {
        const int64_t most = most_elements(index);
        at = true_positions(index, recorded ? c.data_size(most, 0, axis + new_axes - 1) : c.data_size(most));
        count = at.size(0);
      }
      positions = positions ? positions * size_value(x.graph(), size) + at : at;
    }
  }

  Value read() const { return take(table, axis, positions); }
  Value written(Value values, bool accumulate) const {
    Shape shape = table.shape();
    shape.insert(shape.erase(shape.begin() + axis), positions.shape().begin(), positions.shape().end());
    values = reshape(assigned(values, shape), table.type().with_size(axis, positions.type().count()).shape);
    return permute(reshape(put(table, axis, positions, values, accumulate), moved.shape()), inverse(order));
  }

  Ints order;
  int64_t axis;
  Value moved, table, positions;
};

Value index_put(Call& c) {
  c.ignore({"unsafe"});
  const Value x = c.self(), values = c.tensor("values", x.dtype());
  const Values indices = c.optionals("indices");
  const bool accumulate = c.flag("accumulate", false);
  const auto given = [](Value index) { return static_cast<bool>(index); };
  const auto first = std::ranges::find_if(indices, given);
  // One mask, with the same values for each of its elements, needs no size that depends on data.
  if (std::ranges::count_if(indices, given) == 1 && is_mask(*first)) {
    const int64_t trailing = x.rank() - (first - indices.begin()) - first->rank();
    const int64_t own = std::max<int64_t>(values.rank() - trailing, 0);
    if (trailing >= 0 && product(values.shape(), 0, own) == 1) {
      Shape shape = first->shape();
      shape.resize(shape.size() + trailing, 1);
      const Value each = reshape(values, {values.shape().begin() + own, values.shape().end()});
      return where(reshape(cast(*first, DType::boolean), shape), accumulate ? x + each : each, x);
    }
  }
  return reshape(Lookup(c, x, indices, false).written(values, accumulate), x.shape());
}

// Where the mask is false, the indices may be out of range.
Value masked_lookup(Call& c) {
  const Value x = c.self(), mask = c.tensor("mask", DType::boolean);
  if (x.type().count() == 0) {
    c.ignore({"indices", "values"});
    return c.has("fill") ? expand(c.tensor("fill"), c.result().shape) : x;
  }
  Values indices = c.optionals("indices");
  for (int64_t k = 0; k < std::ssize(indices); ++k)
    if (indices[k])
      indices[k] = minimum(maximum(wrap_positions(indices[k], x.size(k)), 0), size_value(c.graph(), x.size(k) - 1));
  const Lookup lookup(c, x, indices, false);
  if (c.has("fill")) return where(mask, lookup.read(), c.tensor("fill", x.dtype()));
  return lookup.written(where(mask, c.tensor("values", x.dtype()), 0), true);
}

Value embedding(Call& c) {
  c.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});  // They only affect gradients.
  return take(c.tensor("weight"), 0, c.tensor("indices"));
}

Value selected(Call& c) {
  const Value x = with_rank(c.self(), 1);
  return reshape(take(x, c.axis("dim", x.rank()), flatten(c.tensor("index"))), c.result().shape);
}

Value gathered(Call& c) {
  c.ignore({"sparse_grad"});
  const Value x = with_rank(c.self(), 1), index = with_rank(c.tensor("index"), 1);
  const int64_t axis = c.axis("dim", x.rank());
  return index.type().count() == 0 ? full(c.graph(), c.result(), 0) : reshape(gather(x, axis, index), c.result().shape);
}

Value taken_flat(Value x, Value index) { return take(flatten(x), 0, wrap_positions(index, x.type().count())); }

Value taken_along(Call& c) {
  const Value x = c.self(), index = c.tensor("indices");
  if (!c.has("dim")) return taken_flat(x, flatten(index));
  const int64_t axis = c.axis("dim", x.rank());
  return gather(expand(x, c.result().with_size(axis, x.size(axis)).shape), axis,
                expand(wrap_positions(index, x.size(axis)), c.result().shape));
}

Value put_flat(Call& c) {
  const Value x = c.self(), index = wrap_positions(c.tensor("index"), x.type().count());
  return reshape(put(flatten(x), 0, index, flatten(c.tensor("source")), c.flag("accumulate", false)), x.shape());
}

Value masked_select(Call& c) {
  const Shape shape = broadcast(c.self().shape(), c.tensor("mask").shape());
  const Value mask = expand(c.tensor("mask"), shape);
  // PyTorch bounds the count by the input's size, even when the mask broadcasts that.
  if (shape != c.self().shape()) {
    require(!c.result_names().empty() && c.scope.meta(c.result_names()[0]).sizes.size() == 1, "it must give a vector");
    c.scope.state.symbols.forget_bound(c.scope.meta(c.result_names()[0]).sizes[0], c.self().type().count());
  }
  return take(flatten(expand(c.self(), shape)), 0, true_positions(mask, c.data_size(most_elements(mask), 0, 0)));
}

// How many true elements there are up to and including each.
Value running_count(Value mask) { return cumsum(cast(flatten(mask), DType::i64), 0); }

Value masked_scatter(Call& c) {
  const Shape shape = c.result().shape;
  const Value mask = expand(c.tensor("mask", DType::boolean), shape);
  const Value source = pad(flatten(c.tensor("source")), 0, 1, 0);
  return where(mask, reshape(take(source, 0, running_count(mask)), shape), c.self());
}

Value nonzero_mask(Call& c) {
  const auto [real, imaginary] = c.parts(c.first());
  return imaginary ? cast(real, DType::boolean) | cast(imaginary, DType::boolean) : cast(real, DType::boolean);
}

Value nonzero(Call& c, Value mask) {
  const Size count = c.data_size(most_elements(mask), 0, 0);
  if (mask.rank() > 0 && mask.type().count() != 0) return add_op(Nonzero{count}, {mask});
  return full(c.graph(), {DType::i64, {true_positions(mask, count).size(0), mask.rank()}}, 0);
}

Values nonzero_by_axis(Call& c) {
  const Value all = nonzero(c, with_rank(nonzero_mask(c), 1));
  Values columns;
  for (int64_t axis = 0; axis < all.size(1).value(); ++axis) columns.push_back(select(all, 1, axis));
  return columns;
}

Value nonzero_static(Call& c) {
  Graph& graph = c.graph();
  const Value mask = nonzero_mask(c), fill = size_value(graph, c.size("fill_value", -1));
  const Size size = c.size("size");
  if (mask.rank() == 0 || mask.type().count() == 0) return expand(fill, c.result().shape);
  // What is false, or does not fit, goes to a spare place.
  const Value spare = size_value(graph, size);
  const Value places = where(flatten(mask), minimum(running_count(mask) - 1, spare), spare);
  const Value found =
      slice(put(full(graph, {DType::i64, {size + 1}}, -1), 0, places, iota(graph, mask.type().count())), 0, 0, size);
  Values columns;
  for (int64_t axis = 0; axis < mask.rank(); ++axis)
    columns.push_back(binary(Binary::fmod, found / size_value(graph, product(mask.shape(), axis + 1)),
                             size_value(graph, mask.size(axis))));
  return where(unsqueeze(less(found, 0), 1), fill, stack(columns, 1));
}

const Importers indexing_importers{
    {"index.Tensor index.Tensor_hacked_twin _unsafe_index",
     [](Call& c) { return Lookup(c, c.self(), c.optionals("indices"), true).read(); }, Importer::linear},
    {"index_put _unsafe_index_put _index_put_impl", index_put, Importer::linear},
    {"_unsafe_masked_index _unsafe_masked_index_put_accumulate", masked_lookup, Importer::linear},
    {"embedding", embedding, Importer::linear},
    {"index_select", selected, Importer::linear},
    {"gather", gathered, Importer::linear},
    {"take", [](Call& c) { return taken_flat(c.self(), c.tensor("index")); }, Importer::linear},
    {"take_along_dim", taken_along, Importer::linear},
    {"put", put_flat, Importer::linear},
    {"masked_select", masked_select, Importer::linear},
    {"masked_scatter", masked_scatter, Importer::linear},
    {"nonzero argwhere", [](Call& c) { return nonzero(c, nonzero_mask(c)); }},
    {"nonzero_numpy where.default", nonzero_by_axis},
    {"nonzero_static", nonzero_static},
};

}  // namespace
}  // namespace ptec::inline importing

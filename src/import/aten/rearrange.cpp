// Ops that copy elements into a new arrangement.
#include "import/aten/movement.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

Values promoted_list(Call& c) {
  Values parts = c.tensors("tensors");
  for (Value& part : parts) part = cast(part, c.dtype());
  return parts;
}

Value joined(Call& c) {
  Values parts = promoted_list(c);
  // PyTorch lets an empty vector join anything.
  std::erase_if(parts, [&](Value part) { return part.rank() != c.result().rank(); });
  return concat(parts, c.integer("dim", 0));
}

// hstack and its kin, which first give each tensor enough axes.
Value stacked(Call& c) {
  const bool deep = c.name() == "dstack", columns = c.name() == "column_stack";
  Values parts = promoted_list(c);
  const int64_t rank = c.result().rank();
  for (Value& part : parts) {
    if ((deep && part.rank() < 3) || (columns && part.rank() < 2)) part = unsqueeze(part, -1);
    part = with_rank(part, rank);
  }
  return concat(parts, deep ? 2 : columns || (c.name() == "hstack" && rank > 1));
}

Value block_diagonal(Call& c) {
  Values rows = promoted_list(c);
  const Size width = c.result().size(1);
  Size start;
  for (Value& row : rows) {
    const Value block = with_rank(row, 2);
    row = pad(block, 1, start, width - start - block.size(1));
    start = start + block.size(1);
  }
  return concat(rows, 0);
}

Value cartesian_product(Call& c) {
  Values columns = promoted_list(c);
  Shape grid;
  for (const Value column : columns) grid.push_back(column.size(0));
  for (int64_t k = 0; k < std::ssize(grid); ++k) columns[k] = expand(along(columns[k], k, std::ssize(grid)), grid);
  return reshape(stack(columns, -1), c.result().shape);
}

Value combinations(Call& c) {
  const Value x = c.self();
  const int64_t count = x.size(0).value(), r = c.integer("r", 2), gap = !c.flag("with_replacement", false);
  if (c.result().count() == 0 || r <= 0) return full(c.graph(), c.result(), 0);
  limits::table.check(r);
  Ints all, picks(r);
  for (int64_t moved = 0; moved >= 0;) {
    limits::table.check(all.size());
    for (int64_t k = moved + 1; k < r; ++k) picks[k] = picks[k - 1] + gap;
    all.insert(all.end(), picks.begin(), picks.end());
    for (moved = r - 1; moved >= 0 && ++picks[moved] + (r - 1 - moved) * gap >= count;) --moved;
  }
  return take(x, 0, reshape(constant(c.graph(), all), {std::ssize(all) / r, r}));
}

// A number that is to fill a border. For the imaginary parts of a tensor it is 0.
double fill_value(Call& c, Call::Name name) {
  const std::optional<double> known = c.has(name) ? c.tensor(name).uniform() : 0;
  return known ? *known : c.real(name);
}

Value padded_sequences(Call& c) {
  Values rows = c.tensors("sequences");
  const bool batch_first = c.flag("batch_first", false), left = c.text("padding_side", "right") == "left";
  for (Value& row : rows) {
    const Size missing = c.result().size(batch_first) - row.size(0);
    row = pad(cast(row, c.dtype()), 0, left ? missing : 0, left ? 0 : missing, fill_value(c, "padding_value"));
  }
  return stack(rows, !batch_first);
}

Value padded(Call& c) {
  Value x = c.self();
  const Shape amounts = c.sizes(c.has("pad") ? "pad" : "padding");
  require(amounts.size() % 2 == 0 && amounts.size() <= 2 * x.rank(), "its amounts do not fit {}", x.type());
  const std::string mode = c.text("mode", c.name().starts_with("reflection")    ? "reflect"
                                          : c.name().starts_with("replication") ? "replicate"
                                          : c.name() == "_pad_circular"         ? "circular"
                                                                                : "constant");
  Shape before(x.rank()), after(x.rank());
  for (size_t k = 0; k < amounts.size(); ++k) (k % 2 ? after : before)[x.rank() - 1 - k / 2] = amounts[k];
  const double value = fill_value(c, "value");
  if (mode == "constant") return pad(x, before, after, value);
  for (int64_t axis = x.rank(); axis-- > 0;) x = pad_from_itself(x, axis, before[axis], after[axis], mode);
  return x;
}

Value rolled(Call& c) {
  const Shape shifts = c.sizes("shifts");
  Ints axes = c.integers("dims");
  Value x = axes.empty() ? flatten(c.self()) : with_rank(c.self(), 1);
  if (axes.empty()) axes = {0};
  require(axes.size() == shifts.size(), "it needs one shift for each axis");
  for (size_t k = 0; k < axes.size(); ++k) x = roll_axis(x, axes[k], shifts[k]);
  return reshape(x, c.result().shape);
}

Value flipped(Call& c) {
  Value x = c.self();
  for (const int64_t axis : c.integers("dims"))
    if (x.rank() > 0) x = flip(x, axis);
  return x;
}

Value rot90(Call& c) {
  const Ints axes = c.has("dims") ? c.integers("dims", 2, 0) : Ints{0, 1};
  const int64_t turns = floor_mod(c.integer("k", 1), 4);
  Value x = c.self();
  if (turns >= 2) x = flip(x, axes[0]);
  if (turns == 1 || turns == 2) x = flip(x, axes[1]);
  return turns % 2 ? transpose(x, axes[0], axes[1]) : x;
}

// Repeats a whole axis, or each of its elements.
Value repeated(Value x, int64_t axis, const Size& times, bool each) {
  if (times == 1) return x;
  if (x.size(axis) == 1) return expand(x, x.type().with_size(axis, times).shape);
  x = unsqueeze(x, axis + each);
  return flatten(expand(x, x.type().with_size(axis + each, times).shape), axis, axis + 1);
}

Value tiled(Call& c) {
  const Shape times = c.sizes(c.name() == "tile" ? "dims" : "repeats");
  Value x = with_rank(c.self(), std::ssize(times));
  for (int64_t k = std::ssize(times), axis = x.rank(); k-- > 0;) x = repeated(x, --axis, times[k], false);
  return x;
}

Value interleaved(Call& c) {
  const Value x = !c.has("self") ? iota(c.graph(), c.tensor("repeats").size(0))
                  : c.has("dim") ? c.self()
                                 : flatten(c.self());
  const int64_t axis = c.axis("dim", x.rank(), 0);
  const bool known = c.has("output_size");
  if (!c.is_tensor("repeats")) return repeated(x, axis, c.size("repeats"), true);
  const Value times = expand(c.tensor("repeats", DType::i64), {x.size(axis)});
  const Size total = known ? c.size("output_size") : c.data_size(Size::unbounded, 0, axis);
  if (!known && !total.is_static()) c.graph().add_node(DefineSize{total}, {sum(times, {0}, false)});
  return take(x, axis, count_offsets_reached(cumsum(times, 0), total));
}

Value triangle(Call& c) {
  const Value x = c.self(), numbers = diagonal_numbers(c.graph(), x.size(-2), x.size(-1));
  const Value last = size_value(c.graph(), c.size("diagonal", 0));
  return where(c.name() == "tril" ? less_equal(numbers, last) : greater_equal(numbers, last), x, 0);
}

// The last axis as a diagonal of matrices that are otherwise zero.
Value on_diagonal(Value x, int64_t offset) {
  x = pad(x, -1, max(-Size(offset), 0), std::max<int64_t>(offset, 0));
  return where(equal(diagonal_numbers(x.graph(), x.size(-1), x.size(-1)), offset), unsqueeze(x, -1), 0);
}

Value diagonal_embedded(Call& c) {
  const Value x = on_diagonal(c.self(), c.integer("offset", 0));
  const int64_t first = c.axis("dim1", x.rank(), -2), second = c.axis("dim2", x.rank(), -1);
  Ints order = range(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return axis == first || axis == second; });
  require(first != second, "its two axes must differ");
  order.insert(order.end(), {first, second});
  return permute(x, inverse(order));
}

Value diag(Call& c) {
  const int64_t offset = c.integer("diagonal", 0);
  return c.self().rank() == 1 ? on_diagonal(c.self(), offset) : diagonal_of(c.self(), offset, 0, 1, c.result().size(0));
}

Value diagonal_replaced(Call& c) {
  const Value x = c.self(), source = c.tensor("src", x.dtype());
  const Value positions = diagonal_of(reshape(iota(c.graph(), x.type().count()), x.shape()), c.integer("offset", 0),
                                      c.axis("dim1", x.rank(), 0), c.axis("dim2", x.rank(), 1), source.size(-1));
  return reshape(put(flatten(x), 0, positions, flatten(source)), x.shape());
}

Value diagonal_filled(Call& c) {
  const Value x = c.self();
  Value on;
  for (int64_t axis = 1; axis < x.rank(); ++axis) {
    Value row = along(iota(c.graph(), x.size(0)), 0, x.rank());
    if (c.flag("wrap", false)) row = binary(Binary::fmod, row, size_value(c.graph(), x.size(1) + 1));
    const Value same = equal(row, along(iota(c.graph(), x.size(axis)), axis, x.rank()));
    on = on ? on & same : same;
  }
  require(static_cast<bool>(on), "it needs at least two axes");
  return where(on, c.tensor("fill_value", x.dtype()), x);
}

Value slice_replaced(Call& c) {
  c.ignore({"end"});
  const Value x = c.self(), source = c.tensor("src", x.dtype());
  const int64_t axis = c.axis("dim", x.rank(), 0);
  if (c.has("index"))
    return replace_slice(x, axis, from_start(c.size("index"), x.size(axis)), 1, unsqueeze(source, axis));
  const Size start = max(from_start(c.size("start", 0), x.size(axis)), 0);
  const int64_t step = c.integer("step", 1);
  return source.size(axis) == 0 ? x : replace_slice(x, axis, start, step, source);
}

// Leading axes are merged, to stay within the rank that delegates take.
Value pixels_shuffled(Call& c) {
  const bool up = c.name() == "pixel_shuffle";
  const Size factor = c.size(up ? "upscale_factor" : "downscale_factor");
  const Shape fine = up ? c.result().shape : c.self().shape();
  const Type coarse = up ? c.self().type() : c.result();
  require(fine.size() >= 3, "it needs at least three axes");
  const Shape split{product(fine, 0, fine.size() - 2), factor, factor, coarse.size(-2), coarse.size(-1)};
  const Ints order{0, 3, 1, 4, 2};
  return reshape(permute(reshape(c.self(), up ? split : picked(split, order)), up ? order : inverse(order)),
                 c.result().shape);
}

Value channels_shuffled(Call& c) {
  const Value x = c.self();
  const Size groups = c.size("groups");
  return reshape(transpose(unflatten(x, 1, {groups, x.size(1) / groups}), 1, 2), x.shape());
}

const Importers rearrange_importers{
    {"clone _to_copy lift_fresh lift_fresh_copy", [](Call& c) { return c.self(); }, Importer::linear},
    {"copy", [](Call& c) { return assigned(c.tensor("src"), c.self().shape()); }, Importer::linear},
    {"cat concat concatenate", joined, Importer::linear},
    {"stack", [](Call& c) { return stack(promoted_list(c), c.integer("dim", 0)); }, Importer::linear},
    {"hstack vstack row_stack dstack column_stack", stacked, Importer::linear},
    {"block_diag", block_diagonal, Importer::linear},
    {"cartesian_prod", cartesian_product, Importer::linear},
    {"combinations", combinations, Importer::linear},
    {"pad_sequence", padded_sequences, Importer::linear},
    {"pad constant_pad_nd _pad_circular reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
     "replication_pad2d replication_pad3d",
     padded, Importer::linear},
    {"flip", flipped, Importer::linear},
    {"flipud fliplr", [](Call& c) { return flip(c.self(), c.name() == "fliplr"); }, Importer::linear},
    {"rot90", rot90, Importer::linear},
    {"repeat tile", tiled, Importer::linear},
    {"repeat_interleave", interleaved, Importer::linear},
    {"tril triu", triangle, Importer::linear},
    {"diag", diag, Importer::linear},
    {"diag_embed", diagonal_embedded, Importer::linear},
    {"diagflat", [](Call& c) { return on_diagonal(flatten(c.self()), c.integer("offset", 0)); }, Importer::linear},
    {"diagonal_scatter", diagonal_replaced, Importer::linear},
    {"fill_diagonal", diagonal_filled, Importer::linear},
    {"slice_scatter select_scatter", slice_replaced, Importer::linear},
    {"pixel_shuffle pixel_unshuffle", pixels_shuffled, Importer::linear},
    {"channel_shuffle native_channel_shuffle", channels_shuffled, Importer::linear},
    {"roll", rolled, Importer::linear},
};

}  // namespace
}  // namespace ptec::inline importing

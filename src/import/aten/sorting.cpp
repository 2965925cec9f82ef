// Sorting, and what rests on it: order statistics, searching, unique elements and histograms.
#include <bit>

#include "import/aten/formulas.h"
#include "ops/index.h"

namespace ptec::inline importing {
namespace {

// unique(dim=...) sorts once for each element of a slice.
constexpr int64_t longest_sorted_slice = 64;

Value counted_flags(Value flags, int64_t axis) { return sum(cast(flags, DType::i64), {axis}); }

// Whether each element differs from the one before it. The first does.
Value starts_run(Value x, int64_t axis, bool nans_equal) {
  const Value before = delayed(x, axis, 1, 0), differs = not_equal(x, before);
  return (nans_equal ? differs & ~(is_nan(x) & is_nan(before)) : differs) | equal(positions_along(x, axis), 0);
}

struct Sorted {
  Value values, positions;
};

// TopK leaves equal elements in any order, so a second one sorts the positions within each run of them.
Sorted sorted(Value x, int64_t axis, bool descending = false) {
  const Size size = x.size(axis);
  if (x.type().count() == 0) return {x, full(x.graph(), x.type().with(DType::i64), 0)};
  const Values loose = top_k(x, axis, size, descending);
  const Value run = cumsum(cast(starts_run(loose[0], axis, true), DType::i64), axis) * size_value(x.graph(), size);
  return {loose[0], top_k(run + loose[1], axis, size, false)[0] - run};
}

// The call's input with at least one axis, or flat if the op takes all elements when it is given no axis.
struct Along {
  Along(Call& c, bool flat) : x(flat ? flatten(c.self()) : with_rank(c.self(), 1)), axis(c.axis("dim", x.rank(), -1)) {}
  Value x;
  int64_t axis;
};

Values sort(Call& c) {
  const auto [x, axis] = Along(c, false);
  c.ignore({"stable"});
  const auto [values, positions] = sorted(x, c.name() == "msort" ? 0 : axis, c.flag("descending", false));
  return {as_recorded(c, c.name() == "argsort" ? positions : values), as_recorded(c, positions)};
}

Values top(Call& c) {
  const auto [x, axis] = Along(c, false);
  c.ignore({"sorted"});
  const Values best = top_k(x, axis, c.size("k"), c.flag("largest", true));
  return {as_recorded(c, best[0]), as_recorded(c, best[1])};
}

Values ranked(Call& c, const Sorted& order, int64_t axis, Value rank) {
  return {as_recorded(c, gather(order.values, axis, rank)), as_recorded(c, gather(order.positions, axis, rank))};
}

Values kth_value(Call& c) {
  const auto [x, axis] = Along(c, false);
  const auto [values, positions] = sorted(x, axis);
  const Size rank = c.size("k") - 1;
  return {as_recorded(c, slice(values, axis, rank, 1)), as_recorded(c, slice(positions, axis, rank, 1))};
}

// NaNs sort last, so the first of them comes right after the numbers.
Values median(Call& c) {
  const auto [x, axis] = Along(c, !c.has("dim"));
  if (!c.has("dim") && x.size(0) == 0) return {scalar(x, is_float(x.dtype()) ? NAN : 0)};
  const Value numbers = counted_flags(equal(x, x), axis), middle = binary(Binary::floor_div, relu(numbers - 1), 2);
  const Value spoiled = less(numbers, size_value(c.graph(), x.size(axis)));
  return ranked(c, sorted(x, axis), axis, c.name() == "median" ? where(spoiled, numbers, middle) : middle);
}

// The end of the first longest run.
Values mode(Call& c) {
  const auto [x, axis] = Along(c, false);
  const Sorted order = sorted(x, axis);
  const Value here = positions_along(x, axis), starts = where(starts_run(order.values, axis, false), here, 0);
  const Value lengths = here - running(starts, axis, 0, [](Value a, Value b) { return maximum(a, b); });
  return ranked(c, order, axis, arg_reduce(lengths, axis, true));
}

Value quantile(Call& c) {
  const auto [input, axis] = Along(c, !c.has("dim"));
  const Value x = move_axis(input, axis, -1), values = sorted(x, x.rank() - 1).values;
  const Value numbers = cast(counted_flags(equal(x, x), -1), x.dtype());
  const Value last = size_value(c.graph(), x.size(-1) - 1, x.dtype());
  Value rank = flatten(c.tensor("q", x.dtype())) * relu(numbers - 1);
  if (c.name() == "quantile") rank = where(less_equal(numbers, last), last, rank);
  const std::string method = c.text("interpolation", "linear");
  const auto at = [&](Unary::Fn rounding) { return gather(values, -1, unary(rounding, rank)); };
  Value result = at(method == "higher" ? Unary::ceil : method == "nearest" ? Unary::round : Unary::floor);
  if (method == "linear" || method == "midpoint")
    result = result + (at(Unary::ceil) - result) * (method == "linear" ? rank - floor(rank) : scalar(x, 0.5));
  return as_recorded(c, move_axis(result, -1, 0));
}

Value searched(Call& c) {
  const Call::Name name = c.name() == "bucketize" ? "boundaries" : "sorted_sequence";
  const DType dtype = c.common_dtype({name, "self"});
  const Value keys = c.tensor("self", dtype);
  Value rows = c.tensor(name, dtype);
  if (c.has("sorter")) rows = gather(rows, -1, c.tensor("sorter"));
  c.ignore({"out_int32"});
  const bool right = c.flag("right", false), right_side = c.text("side") == "right";
  return reshape(insertion_points(rows, rows.rank() == 1 ? flatten(keys) : keys, right || right_side), keys.shape());
}

// The order that sorts the rows of a matrix like words.
Value row_order(Value rows) {
  if (rows.size(1).upper() > longest_sorted_slice)
    throw Error("it takes slices of up to {} elements", longest_sorted_slice)
        .help("reduce each slice to one key first, or use torch.unique_consecutive");
  Value order = iota(rows.graph(), rows.size(0));
  for (int64_t column = rows.size(1).value(); column-- > 0;)
    order = take(order, 0, sorted(take(select(rows, 1, column), 0, order), 0).positions);
  return order;
}

// The distinct elements or slices, which of them each of the input's is, and how often each occurs.
Values unique(Call& c) {
  const auto [x, axis] = Along(c, !c.has("dim"));
  c.ignore({"sorted", "return_inverse", "return_counts"});
  const Size size = x.size(axis), count = c.data_size(size.upper(), 0, axis);
  const Value rows = reshape(move_axis(x, axis, 0), {size, x.type().with_size(axis, 1).count()});
  const Value order = c.name().ends_with("consecutive") ? iota(c.graph(), size) : row_order(rows);
  const Value is_first = any_along(starts_run(take(rows, 0, order), 0, false), {1}, false);
  const Value firsts = flatten(add_op(Nonzero{count}, {is_first}));
  Values results{take(x, axis, take(order, 0, firsts))};
  for (size_t k = 1; k < c.result_names().size(); ++k) {
    const Type type = c.result(k);
    if (type.count() == 0) {
      results.push_back(full(c.graph(), type, 0));
    } else if (k == 1) {
      results.push_back(reshape(put(order, 0, order, cumsum(cast(is_first, DType::i64), 0) - 1), type.shape));
    } else {
      results.push_back(slice(concat({firsts, flatten(size_value(c.graph(), size))}, 0), 0, 1, count) - firsts);
    }
  }
  return results;
}

Value tally(Value bins, Value weights, const Size& count) {
  return scatter(full(bins.graph(), {weights.dtype(), {count}}, 0), 0, bins, expand(weights, bins.shape()), true);
}

Value bin_count(Call& c) {
  const Value x = c.tensor("self", DType::i64);
  const Value needed =
      reduce(Reduce::max, concat({x + 1, flatten(c.tensor("minlength", DType::i64, 0))}, 0), {0}, false);
  const Size count = c.data_size(Size::unbounded, 0, 0);
  c.graph().add_node(DefineSize{count}, {needed});
  return tally(x, c.tensor("weights", c.dtype(), 1), count);
}

Value histogram(Call& c) {
  const Value x = flatten(floats(c));
  const int64_t bins = c.integer("bins", 100);
  Value low = scalar(x, c.real("min", 0)), high = scalar(x, c.real("max", 0));
  if (c.real("min", 0) == c.real("max", 0) && x.size(0) != 0) {
    low = reduce(Reduce::min, x, {0});
    high = reduce(Reduce::max, x, {0});
  }
  const Value margin = cast(equal(low, high), x.dtype());
  low = low - margin;
  high = high + margin;
  const Value inside = less_equal(low, x) & less_equal(x, high);
  const Value bin = cast(where(inside, (x - low) * static_cast<double>(bins) / (high - low), 0), DType::i64);
  return tally(minimum(bin, static_cast<double>(bins) - 1), cast(inside, DType::i64), bins);
}

const Importers sorting_importers{
    {"sort argsort msort", sort},
    {"topk", top},
    {"kthvalue", kth_value},
    {"median nanmedian", median},
    {"mode", mode},
    {"quantile nanquantile", quantile},
    {"searchsorted bucketize", searched},
    {"_unique _unique2 unique_dim unique_consecutive unique_dim_consecutive", unique},
    {"bincount", bin_count},
    {"histc", histogram},
};

}  // namespace

Value stable_order(Value x, int64_t axis, bool descending) { return sorted(x, axis, descending).positions; }

Value insertion_points(Value rows, Value keys, bool after_equals) {
  const Value size = size_value(rows.graph(), rows.size(-1));
  Value found = full(rows.graph(), keys.type().with(DType::i64), 0);
  for (uint32_t step = std::bit_floor<uint32_t>(std::min<int64_t>(rows.size(-1).upper(), INT32_MAX)); step; step /= 2) {
    const Value further = minimum(found + step, size), element = gather(rows, -1, further - 1);
    found = where(after_equals ? less(keys, element) : less_equal(keys, element), found, further);
  }
  return found;
}

}  // namespace ptec::inline importing

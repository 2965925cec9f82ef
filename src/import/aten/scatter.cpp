// Writing at positions along one axis, where several values for one place may be combined.
#include "import/aten/movement.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// No kernel scatters by `fn`. So equal positions are sorted together, a scan by doubling leaves each run's result in
// its last element, and the last write wins.
Value scatter_by(Binary::Fn fn, Value x, int64_t axis, Value positions, Value elements, bool include_self) {
  const Size& count = positions.size(axis);
  const int64_t most = positions.type().largest()[axis];
  const Values sorted = top_k(cast(positions, DType::i64), axis, count, false);
  elements = gather(elements, axis, sorted[1]);
  for (int64_t distance = 1; distance < most; distance *= 2) {
    const auto earlier = [&](Value v) { return slice(pad(v, axis, distance, 0, -1), axis, 0, count); };
    elements = where(equal(sorted[0], earlier(sorted[0])), binary(fn, elements, earlier(elements)), elements);
  }
  if (include_self) elements = binary(fn, elements, gather(x, axis, sorted[0]));
  return scatter(x, axis, sorted[0], elements);
}

Value scatter_reduced(Value x, int64_t axis, Value positions, Value elements, std::string_view how, bool include_self) {
  if (positions.type().count() == 0) return x;
  if (how.empty()) return scatter(x, axis, positions, elements);
  const DType dtype = x.dtype();
  if (dtype == DType::boolean) {
    const Value y =
        scatter_reduced(cast(x, DType::i64), axis, positions, cast(elements, DType::i64), how, include_self);
    return cast(y, dtype);
  }
  x = widen(x);
  elements = widen(elements);
  if (how == "amax" || how == "amin" || how == "prod" || how == "multiply") {
    const Binary::Fn fn = how == "amax" ? Binary::maximum : how == "amin" ? Binary::minimum : Binary::mul;
    return scatter_by(fn, x, axis, positions, elements, include_self);
  }
  require(how == "sum" || how == "add" || how == "mean", "the reduction {} is not known", how);
  const auto all = [&](double value) { return full(x.graph(), positions.type().with(x.dtype()), value); };
  const Value total = scatter(include_self ? x : scatter(x, axis, positions, all(0)), axis, positions, elements, true);
  if (how != "mean") return total;
  const Value count = scatter(full(x.graph(), x.type(), include_self), axis, positions, all(1), true);
  return binary(is_float(dtype) ? Binary::div : Binary::floor_div, total, maximum(count, 1));
}

Value scattered(Call& c) {
  const Value x = with_rank(c.self(), 1), positions = with_rank(c.tensor("index"), 1);
  const Value elements = c.has("value") ? expand(c.tensor("value", x.dtype()), positions.shape())
                                        : with_rank(c.tensor("src", x.dtype()), 1);
  const std::string how = c.text("reduce", c.name() == "scatter_add" ? "sum" : "");
  const Value y = scatter_reduced(x, c.axis("dim", x.rank()), positions, elements, how, c.flag("include_self", true));
  return reshape(y, c.result().shape);
}

Value slices_reduced(Value x, int64_t axis, Value positions, Value slices, std::string_view how, bool include_self) {
  return scatter_reduced(x, axis, expand(along(positions, axis, x.rank()), slices.shape()), slices, how, include_self);
}

Value index_reduced(Call& c) {
  const Value x = with_rank(c.self(), 1);
  return reshape(slices_reduced(x, c.axis("dim", x.rank()), c.tensor("index"), with_rank(c.tensor("source"), 1),
                                c.text("reduce"), c.flag("include_self", true)),
                 c.result().shape);
}

Value slices_written(Call& c) {
  const bool adds = c.name() == "index_add", fills = c.name() == "index_fill";
  const Value x = with_rank(adds ? widen(c.self()) : c.self(), 1), index = c.tensor("index");
  const int64_t axis = c.axis("dim", x.rank());
  Value slices = c.tensor(fills ? "value" : "source", x.dtype());
  require(!c.is_complex("alpha"), "its argument alpha must be real");
  if (c.has("alpha")) slices = slices * cast(c.parts("alpha").real, x.dtype());
  return reshape(put(x, axis, fills ? wrap_positions(index, x.size(axis)) : index, slices, adds), c.result().shape);
}

// The other three results are for training.
Value embedding_bag(Call& c) {
  c.ignore({"scale_grad_by_freq", "sparse"});
  Graph& graph = c.graph();
  const Value weight = c.tensor("weight"), indices = c.tensor("indices", DType::i64);
  require(weight.rank() == 2 && indices.rank() == 1, "it needs a matrix of weights and a vector of indices");
  c.ignore({"include_last_offset"});
  const Size bags = c.result().size(0);
  Value rows = widen(take(weight, 0, indices));
  if (c.has("per_sample_weights")) rows = rows * unsqueeze(c.tensor("per_sample_weights", rows.dtype()), 1);
  enum Mode : uint8_t { sum, mean, largest };
  const int64_t mode = c.integer("mode", sum), padding = c.integer("padding_idx", -1);
  const bool padded = padding >= 0 || (c.name() == "embedding_bag" && c.has("padding_idx"));
  // What belongs to no bag goes to a spare one. PyTorch counts indices past a closing offset as the last bag's, and
  // adds their rows to it too, except in its quick kernel for plain sums.
  const Value spare = size_value(graph, bags),
              by_offsets = count_offsets_reached(c.tensor("offsets"), indices.size(0)) - 1;
  Value counted = minimum(by_offsets, size_value(graph, max(bags - 1, 0)));
  if (padded) counted = where(equal(indices, size_value(graph, from_start(padding, weight.size(0)))), spare, counted);
  const Value bag = padded || mode == largest || weight.dtype() == DType::f64 ? counted : by_offsets;
  const Value zeros = full(graph, rows.type().with_size(0, bags + 1), 0);
  Value y = mode == largest ? slices_reduced(zeros, 0, bag, rows, "amax", false) : put(zeros, 0, bag, rows, true);
  if (mode == mean) y = y / maximum(put(full(graph, {y.dtype(), {bags + 1, 1}}, 0), 0, counted, scalar(y, 1), true), 1);
  return slice(y, 0, 0, bags);
}

Value renormed(Call& c) {
  const Value x = c.self(), indices = wrap_positions(flatten(c.tensor("indices")), x.size(0));
  const Value rows = widen(take(x, 0, indices));
  const double p = c.real("norm_type"), most = c.real("max_norm");
  const Value norm = std::isinf(p) ? reduce(p > 0 ? Reduce::max : Reduce::min, abs(rows), {1})
                                   : binary(Binary::pow, sum(binary(Binary::pow, abs(rows), p), {1}), 1 / p);
  return put(x, 0, indices, cast(where(greater(norm, most), rows * (most / (norm + 1e-7)), rows), x.dtype()));
}

const Importers scatter_importers{
    {"scatter.src scatter.value scatter_add", scattered, Importer::linear},
    {"scatter scatter_reduce", scattered},
    {"index_reduce", index_reduced},
    {"index_copy index_add index_fill", slices_written, Importer::linear},
    {"embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag},
    {"embedding_renorm", renormed},
};

}  // namespace
}  // namespace ptec::inline importing

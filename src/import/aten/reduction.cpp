// Reductions over whole axes.
#include "import/aten/formulas.h"
#include "ops/index.h"

namespace ptec::inline importing {
namespace {

// Over the axes that the call names.
Value reduce_dims(Call& c, Reduce::Fn fn, Value x) {
  return reduce(fn, x, c.axes("dim", x.rank()), c.flag("keepdim", false));
}

template <Reduce::Fn fn>
Value reduced(Call& c) {
  return reduce_dims(c, fn, c.tensor("self", c.dtype()));
}

Value any_or_all(Call& c) {
  const Value x = c.tensor("self", DType::boolean);
  // For these two alone, an empty list means no axes.
  const Ints axes = c.has("dim") && c.sizes("dim").empty() ? Ints{} : c.axes("dim", x.rank());
  const bool keep = c.flag("keepdim", false);
  return c.name() == "any" ? any_along(x, axes, keep) : ~any_along(~x, axes, keep);
}

template <bool largest>
Value extreme_position(Call& c) {
  const Value x = c.has("dim") ? with_rank(c.self(), 1) : flatten(c.self());
  return as_recorded(c, arg_reduce(x, c.axis("dim", x.rank(), 0), largest));
}

template <Reduce::Fn fn>
Values extreme_and_position(Call& c) {
  return {reduced<fn>(c), extreme_position < fn == Reduce::max > (c)};
}

// The variance or standard deviation, and the mean.
Values spread(Call& c) {
  const Value x = floats(c);
  const Ints axes = c.axes("dim", x.rank());
  const Value centre = mean(x, axes), count = count_along(x, axes);
  const Value freedom = relu(count - c.real("correction", c.flag("unbiased", true) ? 1 : 0));
  const Value variance = as_recorded(c, mean(square(x - centre), axes) * (count / freedom));
  return {c.name().starts_with("std") ? sqrt(variance) : variance, as_recorded(c, centre)};
}

Value log_sum_exp(Call& c) {
  const Value x = floats(c);
  const Ints axes = c.axes("dim", x.rank());
  if (x.type().count() == 0) return log(reduce_dims(c, Reduce::sum, x));
  const Value top = reduce(Reduce::max, x, axes), shift = where(is_infinite(top), 0, top);
  return as_recorded(c, log(sum(exp(x - shift), axes)) + shift);
}

Value sum_of_numbers(Call& c) {
  const Value x = c.self();
  return reduce_dims(c, Reduce::sum, widen(cast(where(is_nan(x), 0, x), c.dtype())));
}

Value normed(Call& c, double order) {
  const Value x = floats(c);
  return vector_norm(x, order, c.axes("dim", x.rank()), c.flag("keepdim", false));
}

Value matrix_norm(Call& c) {
  const Value x = floats(c);
  Ints axes = c.has("dim") ? c.integers("dim") : Ints{-2, -1};
  require(axes.size() == 2, "it needs two axes");
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank());
  const bool named = !c.is_literal("ord");
  if (named ? c.text("ord", "fro") != "fro" : std::abs(c.real("ord")) == 2)
    throw Error("this norm needs singular values, which the runtime cannot find")
        .help("use the Frobenius norm, or work this one out before the export");
  if (named) return as_recorded(c, vector_norm(x, 2, axes));
  const double order = c.real("ord");
  if (std::isinf(order)) std::swap(axes[0], axes[1]);
  const Value sums = sum(abs(x), {axes[0]});
  return as_recorded(c, vector_norm(sums, std::copysign(INFINITY, order), {axes[1]}));
}

Value either_norm(Call& c) {
  if (c.has("ord") && c.axes("dim", c.self().rank()).size() == 2) return matrix_norm(c);
  return normed(c, c.real("ord", 2));
}

Value summed_to_size(Call& c) {
  const Value x = c.tensor("self", c.dtype());
  const Shape shape = c.sizes("size");
  const int64_t extra = x.rank() - std::ssize(shape);
  Ints axes = range(0, x.rank());
  std::erase_if(axes, [&](int64_t axis) { return axis >= extra && shape[axis - extra] != 1; });
  return reshape(sum(x, axes), shape);
}

Value trace(Call& c) {
  const Value x = c.tensor("self", c.dtype());
  const Value diagonal = iota(c.graph(), min(x.size(0), x.size(1))) * size_value(c.graph(), x.size(1) + 1);
  return sum(take(flatten(x), 0, diagonal), {0}, false);
}

const Importers reduction_importers{
    {"sum", reduced<Reduce::sum>, Importer::linear},
    {"mean", reduced<Reduce::mean>, Importer::linear},
    {"prod", reduced<Reduce::prod>},
    {"amax max.default", reduced<Reduce::max>},
    {"amin min.default", reduced<Reduce::min>},
    {"max.dim", extreme_and_position<Reduce::max>},
    {"min.dim", extreme_and_position<Reduce::min>},
    {"aminmax _aminmax", [](Call& c) { return Values{reduced<Reduce::min>(c), reduced<Reduce::max>(c)}; }},
    {"argmax", extreme_position<true>},
    {"argmin", extreme_position<false>},
    {"any all", any_or_all},
    {"count_nonzero",
     [](Call& c) { return reduce_dims(c, Reduce::sum, cast(c.tensor("self", DType::boolean), DType::i64)); }},
    {"var std var_mean std_mean", spread},
    {"logsumexp special_logsumexp", log_sum_exp},
    {"nansum", sum_of_numbers},
    {"nanmean",
     [](Call& c) { return sum_of_numbers(c) / reduce_dims(c, Reduce::sum, cast(~is_nan(c.self()), c.math_dtype())); }},
    {"norm frobenius_norm", [](Call& c) { return normed(c, c.real("p", 2)); }},
    {"linalg_vector_norm", [](Call& c) { return normed(c, c.real("ord", 2)); }},
    {"linalg_matrix_norm", matrix_norm},
    {"linalg_norm", either_norm},
    {"linalg__powsum", [](Call& c) { return reduce_dims(c, Reduce::sum, power(abs(floats(c)), c.real("ord", 2))); }},
    {"sum_to_size", summed_to_size, Importer::linear},
    {"trace", trace, Importer::linear},
};

}  // namespace

Value any_along(Value flags, const Ints& axes, bool keep) {
  if (product(picked(flags.shape(), axes)).lower() > 0) return reduce(Reduce::max, flags, axes, keep);
  return not_equal(sum(cast(flags, DType::i64), axes, keep), 0);
}

Value vector_norm(Value x, double order, const Ints& axes, bool keep) {
  if (order == 0) return sum(cast(not_equal(x, 0), x.dtype()), axes, keep);
  if (order == 1 || x.type().count() == 0) return sum(abs(x), axes, keep);
  if (order == 2) return sqrt(sum(square(x), axes, keep));
  if (std::isinf(order)) return reduce(order > 0 ? Reduce::max : Reduce::min, abs(x), axes, keep);
  return power(sum(power(abs(x), order), axes, keep), 1 / order);
}

}  // namespace ptec::inline importing

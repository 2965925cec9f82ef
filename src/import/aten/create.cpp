// Ops that make a tensor from numbers and sizes, or a number from a tensor.
#include "ops/create.h"

#include <numbers>

#include "import/aten/movement.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

Value filled(Call& c, Value element) {
  c.ignore({"self", "size", "stride", "physical_layout"});
  return expand(element, c.result().shape);
}

Value counted_up(Call& c) {
  c.ignore({"end"});
  const DType wide = is_float(c.dtype()) ? DType::f64 : DType::i64;
  return cast(iota(c.graph(), c.result().size(0)), wide) * c.tensor("step", wide, 1) + c.tensor("start", wide, 0);
}

Value spaced(Call& c) {
  const Size steps = c.size("steps");
  const bool powers = c.name() == "logspace";
  // For an integer result, PyTorch first rounds the ends.
  const auto end = [&](Call::Name name) {
    return cast(c.tensor(name, powers || is_float(c.dtype()) ? DType::f64 : DType::i64), DType::f64);
  };
  const Value first = end("start"), last = end("end"), k = cast(iota(c.graph(), steps), DType::f64);
  const Value gaps = size_value(c.graph(), max(steps - 1, 1), DType::f64), step = (last - first) / gaps;
  // Each half counts from its own end, so that both ends are exact.
  const Value x = where(less(k * 2, gaps), first + step * k, last - step * (gaps - k));
  return powers ? binary(Binary::pow, c.real("base", 10), x) : x;
}

// The modified Bessel function of order 0, by its series.
double bessel_i0(double x) {
  double total = 1, term = 1;
  for (int k = 1; term > total * 1e-17; ++k) total += term *= x * x / (4.0 * k * k);
  return total;
}

Value window(Call& c) {
  const Size length = c.size("window_length"), span = length - !c.flag("periodic", true);
  const Value at = cast(iota(c.graph(), length), DType::f64) / size_value(c.graph(), max(span, 1), DType::f64);
  const auto wave = [&](int harmonic) { return unary(Unary::cos, at * (2 * harmonic * std::numbers::pi)); };
  Value y;
  if (c.name() == "kaiser_window") {
    const double beta = c.real("beta", 12);
    limits::table.check(length.value());
    std::vector<double> values(length.value());
    for (size_t k = 0; k < values.size(); ++k) {
      const double x = 2.0 * k / std::max<int64_t>(span.value(), 1) - 1;
      values[k] = bessel_i0(beta * std::sqrt(1 - x * x)) / bessel_i0(beta);
    }
    y = constant(c.graph(), Tensor::of(DType::f64, {length.value()}, values));
  } else if (c.name() == "bartlett_window") {
    y = 1 - abs(at * 2 - 1);
  } else if (c.name() == "blackman_window") {
    y = 0.42 - wave(1) * 0.5 + wave(2) * 0.08;
  } else {
    const bool hann = c.name() == "hann_window";
    y = c.real("alpha", hann ? 0.5 : 0.54) - wave(1) * c.real("beta", hann ? 0.5 : 0.46);
  }
  return length.lower() > 1 ? y : where(equal(size_value(c.graph(), length), 1), 1, y);
}

Value identity(Call& c) {
  c.ignore({"n", "m"});
  return equal(diagonal_numbers(c.graph(), c.result().size(0), c.result().size(1)), 0);
}

Value one_hot(Call& c) {
  c.ignore({"num_classes"});
  return equal(unsqueeze(c.tensor("self", DType::i64), -1), iota(c.graph(), c.result().size(-1)));
}

Value triangle_indices(Call& c) {
  const int64_t height = c.integer("row"), width = c.integer("col"), offset = c.integer("offset", 0);
  const bool lower = c.name() == "tril_indices";
  limits::table.check(product(Ints{height, std::max<int64_t>(width, 1)}));
  Ints rows, columns;
  for (int64_t row = 0; row < height; ++row)
    for (int64_t column = 0; column < width; ++column)
      if (lower ? column - row <= offset : column - row >= offset) {
        rows.push_back(row);
        columns.push_back(column);
      }
  return stack({constant(c.graph(), rows), constant(c.graph(), columns)}, 0);
}

const Importers create_importers{
    // What is empty may hold anything.
    {"zeros zeros_like new_zeros zero empty empty_like new_empty empty_permuted empty_strided new_empty_strided",
     [](Call& c) { return filled(c, scalar(c.graph(), c.dtype(), 0)); }, Importer::linear},
    {"ones ones_like new_ones", [](Call& c) { return filled(c, scalar(c.graph(), c.dtype(), 1)); }},
    {"full full_like new_full", [](Call& c) { return filled(c, c.tensor("fill_value", c.dtype())); }, Importer::linear},
    {"fill", [](Call& c) { return filled(c, c.tensor("value", c.dtype())); }, Importer::linear},
    {"scalar_tensor", [](Call& c) { return c.self(); }, Importer::linear},
    {"arange range", counted_up},
    {"linspace logspace", spaced},
    {"hann_window hamming_window bartlett_window blackman_window kaiser_window", window},
    {"eye", identity},
    {"one_hot", one_hot},
    {"tril_indices triu_indices", triangle_indices},
};

}  // namespace
}  // namespace ptec::inline importing

// torch.fft and short-time transforms, as matrix products: the stock runtime has no portable kernel for them.
#include <algorithm>
#include <numbers>

#include "import/aten/complex.h"
#include "import/aten/movement.h"
#include "ops/create.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// Up to this length, one product is quicker than two smaller ones and the permutes between them.
constexpr int64_t longest_unfactored = 512;
// The most that a length without factors may be: each of its matrices then takes 256 MB.
constexpr int64_t longest_direct = 8192;

// exp(sign * 2 pi i * row * column / n)
Parts roots_of_unity(Value like, const Size& rows, const Size& columns, const Size& n, int sign) {
  Graph& graph = like.graph();
  const Value steps =
      binary(Binary::fmod, unsqueeze(iota(graph, rows), 1) * iota(graph, columns), size_value(graph, n));
  const Value cycles = cast(steps, DType::f64) / size_value(graph, n, DType::f64);
  const Value angle = cycles * (sign * 2 * std::numbers::pi);
  // Rounding must not give an imaginary part, and so a phase of either sign, to what is real.
  const Value sine = where(equal(cycles, 0.5), 0, unary(Unary::sin, angle));
  return {cast(unary(Unary::cos, angle), like.dtype()), cast(sine, like.dtype())};
}

// The first `count` terms of the unscaled transform of the last axis, which is cropped or padded to `n`.
Parts transform(Parts z, const Size& n, const Size& count, int sign) {
  const auto apply = [&](const auto& f) { z = each_part(z, f); };
  apply([&](Value x) { return slice(x, -1, 0, min(x.size(-1), n)); });
  if (n.is_static()) limits::table.check(n.value());
  int64_t factor = 1;
  if (n.is_static() && n.value() > longest_unfactored)
    for (int64_t k = 2; k * k <= n.value(); ++k)
      if (n.value() % k == 0) factor = k;
  if (factor == 1) {
    if (n.upper() > longest_direct && n.upper() != Size::unbounded)
      throw Error("its length {} may be above {}, and varies or has a large prime factor", n, longest_direct)
          .help("pad the signal to a fixed length with small factors");
    return complex_product(z, roots_of_unity(z.real, z.real.size(-1), count, n, sign), matmul);
  }
  // One step of Cooley and Tukey's method.
  const Size rest = n / factor;
  apply([&](Value x) { return transpose(unflatten(pad(x, -1, 0, n - x.size(-1)), -1, {factor, rest}), -2, -1); });
  z = complex_product(transform(z, factor, factor, sign), roots_of_unity(z.real, rest, factor, n, sign));
  apply([](Value x) { return transpose(x, -2, -1); });
  z = transform(z, rest, ceil_div(count, factor), sign);
  return each_part(z, [&](Value x) { return slice(flatten(transpose(x, -2, -1), -2), -1, 0, count); });
}

// The real signal of length `n` whose spectrum begins with the last axis. Most terms stand for their mirror images too.
Value real_signal(Parts z, const Size& n, int sign) {
  Graph& graph = z.real.graph();
  const Size count = min(z.real.size(-1), n / 2 + 1);
  const Value k = iota(graph, count), alone = equal(k, 0) | equal(k * 2, size_value(graph, n));
  const Value weights = 2 - cast(alone, z.real.dtype());
  return transform(each_part(z, [&](Value x) { return slice(x, -1, 0, count) * weights; }), n, n, sign).real;
}

enum class Side : uint8_t { complex, real_input, real_output };
// ATen's numbers for what a transform is divided by.
enum Scaling : uint8_t { by_one, by_root, by_length };

Parts scaled(const Parts& z, const Size& n, int64_t scaling) {
  if (scaling == by_one) return z;
  const Value length = size_value(z.real.graph(), n, DType::f64);
  const Value factor = cast(1 / (scaling == by_root ? sqrt(length) : length), z.real.dtype());
  return each_part(z, [&](Value x) { return x * factor; });
}

// The recorded result has every length, except that of a real input's last axis.
Values transformed(Call& c, const Ints& axes, Side side, int sign, int64_t scaling, const Size& real_length = {}) {
  const Type result = c.result();
  Parts z = parts_as(c, "self", c.math_dtype());
  Ints order = axes;
  if (side == Side::real_input) std::ranges::reverse(order);
  Size total = 1;
  for (const int64_t axis : order) {
    const Side here = axis == axes.back() ? side : Side::complex;
    const Size n = here == Side::real_input ? real_length : result.size(axis);
    z = each_part(z, [&](Value x) { return move_axis(x, axis, -1); });
    z = here == Side::real_output ? Parts{real_signal(z, n, sign)} : transform(z, n, result.size(axis), sign);
    z = each_part(z, [&](Value x) { return move_axis(x, -1, axis); });
    total = total * n;
  }
  return both_parts(scaled(z, total, scaling));
}

Ints listed_axes(Call& c, int64_t otherwise) {
  const int64_t rank = c.result().rank();
  Ints axes = c.has("dim") ? c.integers("dim") : range(-otherwise, 0);
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  return axes;
}

// fft_[i][r|h]fft[2|n]
Values named_transform(Call& c) {
  const std::string_view name = c.name().substr(4);
  const bool inverse = name.starts_with('i'), hermitian = name[inverse] == 'h', real = name[inverse] == 'r';
  const Shape lengths = c.sizes(name.ends_with('t') ? "n" : "s");
  const int64_t all = lengths.empty() ? c.result().rank() : std::ssize(lengths);
  const Ints axes = listed_axes(c, name.ends_with('t') ? 1 : name.ends_with('2') ? 2 : all);
  const std::string norm = c.text("norm", "backward");
  const Scaling scaling = norm == "ortho" ? by_root : (norm == "forward") != inverse ? by_length : by_one;
  const Side side = !real && !hermitian ? Side::complex : real != inverse ? Side::real_input : Side::real_output;
  Size length;
  if (!axes.empty())
    length = lengths.empty() || lengths.back() == -1 ? c.parts("self").real.size(axes.back()) : lengths.back();
  return transformed(c, axes, side, inverse ? 1 : -1, scaling, length);
}

Values core_transform(Call& c) {
  c.ignore({"onesided", "last_dim_size"});
  const Ints axes = listed_axes(c, 0);
  const int64_t scaling = c.integer("normalization");
  if (c.name() == "_fft_c2c") return transformed(c, axes, Side::complex, c.flag("forward") ? -1 : 1, scaling);
  require(!axes.empty(), "it needs an axis");
  if (c.name() == "_fft_c2r") return transformed(c, axes, Side::real_output, 1, scaling);
  return transformed(c, axes, Side::real_input, -1, scaling, c.self().size(axes.back()));
}

Value shifted(Call& c) {
  Value x = c.self();
  for (const int64_t axis : listed_axes(c, x.rank()))
    x = roll_axis(x, axis, (x.size(axis) + (c.name() == "fft_fftshift" ? 0 : 1)) / 2);
  return x;
}

Value frequencies(Call& c) {
  Value k = cast(iota(c.graph(), c.result().size(0)), DType::f64);
  const Value n = c.tensor("n", DType::f64);
  if (c.name() == "fft_fftfreq") k = where(less(k * 2, n), k, k - n);
  return k / (n * c.tensor("d", DType::f64, 1));
}

// The arguments that stft and istft share.
struct Framing {
  explicit Framing(Call& c) : n(c.integer("n_fft")), hop(c.integer("hop_length", n / 4)) {
    const int64_t length = c.integer("win_length", n);
    require(length > 0 && length <= n, "its window must have from 1 to n_fft samples");
    const int64_t before = (n - length) / 2;
    window =
        c.has("window") ? parts_as(c, "window", c.math_dtype()) : Parts{full(c.graph(), {c.math_dtype(), {length}}, 1)};
    window = each_part(window, [&](Value x) { return pad(x, 0, before, n - length - before); });
    normalized = c.flag("normalized", false);
  }
  int64_t n, hop;
  Parts window;
  bool normalized;
};

Values stft(Call& c) {
  c.ignore({"onesided", "return_complex"});
  const Framing f(c);
  Parts z = parts_as(c, "self", c.math_dtype());
  const int64_t rank = z.real.rank();
  const bool centered = c.flag("center", c.overload() == "center");
  const std::string mode = c.text("pad_mode", "reflect");
  const int64_t margin = centered                           ? f.n / 2
                         : c.flag("align_to_window", false) ? (f.n - c.integer("win_length", f.n)) / 2
                                                            : 0;
  z = each_part(z, [&](Value x) {
    x = mode == "constant" ? pad(x, -1, margin, margin) : pad_from_itself(x, -1, margin, margin, mode);
    return sliding_windows(x, -1, f.n, f.hop);
  });
  z = transform(complex_product(z, f.window), f.n, c.result().size(rank - 1), -1);
  z = each_part(scaled(z, f.n, f.normalized ? by_root : by_one), [](Value x) { return transpose(x, -2, -1); });
  return c.result().rank() > rank + 1 ? Values{stack(both_parts(z), -1)} : both_parts(z);
}

// [..., frames, n] as one signal, with frames `hop` apart added up.
Value overlap_add(Value frames, int64_t hop) {
  const int64_t n = frames.size(-1).value(), pieces = ceil_div(n, hop);
  frames = pad(frames, -1, 0, pieces * hop - n);
  if (pieces > 16) {
    Graph& graph = frames.graph();
    const Value at = unsqueeze(iota(graph, frames.size(-2)), 1) * hop + iota(graph, pieces * hop);
    const Value flat = flatten(frames, -2);
    return put(full(graph, flat.type().with_size(-1, (frames.size(-2) + pieces - 1) * hop), 0), -1, at, flat, true);
  }
  Value total;
  for (int64_t k = 0; k < pieces; ++k) {
    const Value piece = pad(slice(frames, -1, k * hop, hop), -2, k, pieces - 1 - k);
    total = total ? total + piece : piece;
  }
  return flatten(total, -2);
}

Values istft(Call& c) {
  c.ignore({"onesided", "length"});
  const Framing f(c);
  require(f.hop > 0 && !f.window.imaginary, "it needs a positive hop and a real window");
  Parts z = each_part(parts_as(c, "self", c.math_dtype()), [](Value x) { return transpose(x, -2, -1); });
  z = c.flag("return_complex", false) ? transform(z, f.n, f.n, 1) : Parts{real_signal(z, f.n, 1)};
  z = complex_product(z, scaled(f.window, f.n, f.normalized ? by_root : by_length));
  const Size frames = z.real.size(-2), start = c.flag("center", true) ? f.n / 2 : 0, length = c.result().size(-1);
  const Size covered = min(length, (frames - 1) * f.hop + f.n - start);
  const auto signal = [&](Value x) { return slice(overlap_add(x, f.hop), -1, start, covered); };
  const Value envelope = signal(expand(f.window.real * f.window.real, {frames, f.n}));
  return both_parts(each_part(z, [&](Value x) { return pad(signal(x) / envelope, -1, 0, length - covered); }));
}

const Importers fourier_importers{
    {"fft_fft fft_ifft fft_rfft fft_irfft fft_hfft fft_ihfft fft_fft2 fft_ifft2 fft_rfft2 fft_irfft2 fft_hfft2 "
     "fft_ihfft2 fft_fftn fft_ifftn fft_rfftn fft_irfftn fft_hfftn fft_ihfftn",
     named_transform, Importer::for_complex},
    // These take real input too, and then have no complex argument or result.
    {"fft_irfft fft_hfft fft_irfft2 fft_hfft2 fft_irfftn fft_hfftn", named_transform},
    {"_fft_c2c _fft_r2c _fft_c2r", core_transform, Importer::for_complex},
    {"fft_fftshift fft_ifftshift", shifted, Importer::linear},
    {"fft_fftfreq fft_rfftfreq", frequencies},
    {"stft", stft, Importer::for_complex},
    {"stft", stft},
    {"istft", istft, Importer::for_complex},
};

}  // namespace
}  // namespace ptec::inline importing

#include "ir/tensor.h"

#include <algorithm>
#include <type_traits>

namespace ptec {
namespace {

struct Flag {
  uint8_t bits;
};
struct Half {
  uint16_t bits;
};
struct Brain {
  uint16_t bits;
};

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Flag>)
    return convert<To>(value.bits != 0);
  else if constexpr (std::is_same_v<From, Half>)
    return convert<To>(f16_to_float(value.bits));
  else if constexpr (std::is_same_v<From, Brain>)
    return convert<To>(bf16_to_float(value.bits));
  else if constexpr (std::is_same_v<To, Flag>)
    return {value != 0};
  else if constexpr (std::is_same_v<To, Half>)
    return {float_to_f16(static_cast<float>(value))};
  else if constexpr (std::is_same_v<To, Brain>)
    return {float_to_bf16(static_cast<float>(value))};
  // C++ leaves the cast of an out-of-range float undefined. This is what PyTorch gives on x86.
  else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>)
    return static_cast<To>(value >= -0x1p63 && value < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN);
  else
    return static_cast<To>(value);
}

template <class Function>
void with_elements(const Tensor& tensor, Function f) {
  switch (tensor.dtype()) {
    case DType::boolean: return f(tensor.data<Flag>());
    case DType::u8: return f(tensor.data<uint8_t>());
    case DType::i8: return f(tensor.data<int8_t>());
    case DType::i16: return f(tensor.data<int16_t>());
    case DType::u16: return f(tensor.data<uint16_t>());
    case DType::i32: return f(tensor.data<int32_t>());
    case DType::i64: return f(tensor.data<int64_t>());
    case DType::f16: return f(tensor.data<Half>());
    case DType::bf16: return f(tensor.data<Brain>());
    case DType::f32: return f(tensor.data<float>());
    case DType::f64: return f(tensor.data<double>());
    default: throw Bug("a complex tensor has outlived import");
  }
}

template <class T>
void cast_through(const Tensor& from, const Tensor& to) {
  T chunk[1024];
  for (int64_t first = 0, count = from.count(); first < count; first += std::ssize(chunk)) {
    const std::span<T> values(chunk, std::min<int64_t>(std::ssize(chunk), count - first));
    from.read<T>(first, 1, values);
    to.write<T>(first, values);
  }
}

template <int Width>
struct Quad;
// clang-format off
template <> struct Quad<1> { using type __attribute__((vector_size(4))) = uint8_t; };
template <> struct Quad<2> { using type __attribute__((vector_size(8))) = uint16_t; };
template <> struct Quad<4> { using type __attribute__((vector_size(16))) = uint32_t; };
template <> struct Quad<8> { using type __attribute__((vector_size(32))) = uint64_t; };
// clang-format on

// In blocks of 4 by 4, of which the last along each side overlaps the one before. Steps are in bytes.
template <int Width>
void transpose_plane(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t rows,
                     int64_t columns) {
  constexpr int64_t band = 32;
  for (int64_t first = 0; first < columns; first += band)
    for (int64_t top = 0; top < rows; top += 4)
      for (int64_t left = first; left < std::min(columns, first + band); left += 4) {
        const int64_t row = std::min(top, rows - 4), column = std::min(left, columns - 4);
        const auto load = [&](auto& quad, int k) {
          std::memcpy(&quad, from + (column + k) * from_step + row * Width, sizeof quad);
        };
        const auto store = [&](const auto& quad, int k) {
          std::memcpy(to + (row + k) * to_step + column * Width, &quad, sizeof quad);
        };
        typename Quad<Width>::type a, b, c, d;
        load(a, 0), load(b, 1), load(c, 2), load(d, 3);
        const auto ab = __builtin_shufflevector(a, b, 0, 4, 1, 5), ba = __builtin_shufflevector(a, b, 2, 6, 3, 7),
                   cd = __builtin_shufflevector(c, d, 0, 4, 1, 5), dc = __builtin_shufflevector(c, d, 2, 6, 3, 7);
        store(__builtin_shufflevector(ab, cd, 0, 1, 4, 5), 0);
        store(__builtin_shufflevector(ab, cd, 2, 3, 6, 7), 1);
        store(__builtin_shufflevector(ba, dc, 0, 1, 4, 5), 2);
        store(__builtin_shufflevector(ba, dc, 2, 3, 6, 7), 3);
      }
}

// In tiles, so that a transpose uses each cache line that it fetches.
template <int Width>
void copy_plane(const std::byte* from, const int64_t* from_strides, std::byte* to, const int64_t* to_strides,
                int64_t rows, int64_t columns) {
  constexpr int64_t tile = 32;
  const int64_t from_step = from_strides[1] * Width, to_step = to_strides[1] * Width;
  const bool dense = from_step == Width && to_step == Width;
  if (from_strides[0] == 1 && to_step == Width && rows >= 4 && columns >= 4)
    return transpose_plane<Width>(from, from_step, to, to_strides[0] * Width, rows, columns);
  for (int64_t top = 0; top < rows; top += tile)
    for (int64_t left = 0; left < columns; left += dense ? columns : tile)
      for (int64_t row = top; row < std::min(rows, top + tile); ++row) {
        const std::byte* source = from + row * from_strides[0] * Width + left * from_step;
        std::byte* target = to + row * to_strides[0] * Width + left * to_step;
        if (dense)
          std::memcpy(target, source, columns * Width);
        else
          for (int64_t k = 0, n = std::min(tile, columns - left); k < n; ++k)
            std::memcpy(target + k * to_step, source + k * from_step, Width);
      }
}

}  // namespace

Tensor::Tensor(DType dtype, Ints sizes) : dtype_(dtype), sizes_(std::move(sizes)) {
  require(std::ranges::none_of(sizes_, [](int64_t size) { return size < 0; }), "[{}] has a negative size",
          join(sizes_));
  const size_t size = checked_mul(count(), byte_size(dtype));
  const std::shared_ptr<std::byte> memory = allocate(size);
  bytes_ = {memory, {memory.get(), size}};
}

Tensor::Tensor(DType dtype, Ints sizes, const Bytes& bytes) : dtype_(dtype), sizes_(std::move(sizes)), bytes_(bytes) {
  require(count() * byte_size(dtype) == bytes.size(), "{} elements cannot have the sizes [{}]",
          bytes.size() / byte_size(dtype), join(sizes_));
  if (reinterpret_cast<uintptr_t>(bytes.data()) % byte_size(dtype) == 0) return;
  bytes_ = Bytes::copy_of(bytes.span());
  bytes.release();
}

Tensor Tensor::of(DType dtype, Ints sizes, std::span<const double> values) {
  return Tensor(dtype, std::move(sizes)).assign(std::vector(values.begin(), values.end()));
}

Tensor Tensor::of(DType dtype, Ints sizes, std::span<const int64_t> values) {
  return Tensor(dtype, std::move(sizes)).assign(Ints(values.begin(), values.end()));
}

Tensor Tensor::from_view(DType dtype, const Ints& sizes, const Bytes& bytes, int64_t offset, const Ints& strides) {
  if (product(sizes) == 0) return {dtype, sizes};
  const int width = byte_size(dtype);
  Ints merged = sizes, steps = strides;
  merge_axes(merged, {&steps});
  if (steps == Ints{1}) return {dtype, sizes, bytes.slice(offset * width, merged[0] * width)};
  int64_t last = offset;
  for (size_t axis = 0; axis < merged.size(); ++axis) last += (merged[axis] - 1) * steps[axis];
  require(offset >= 0 && last * width < std::ssize(bytes), "a view reaches outside its tensor");
  Tensor result(dtype, sizes);
  copy_strided(bytes.data() + offset * width, steps, result.data(), contiguous_strides(merged), merged, width);
  return result;
}

template <class T>
void Tensor::read(int64_t first, int64_t step, std::span<T> values) const {
  with_elements(*this, [&](const auto* elements) {
    elements += first;
    if (step == 0 && !values.empty())
      std::ranges::fill(values, convert<T>(*elements));
    else if (step == 1)
      std::transform(elements, elements + values.size(), values.data(), [](auto x) { return convert<T>(x); });
    else
      for (size_t k = 0; k < values.size(); ++k) values[k] = convert<T>(elements[k * step]);
  });
}

template <class T>
void Tensor::write(int64_t first, std::span<const T> values) const {
  with_elements(*this, [&]<class Element>(Element* elements) {
    std::transform(values.begin(), values.end(), elements + first, [](T x) { return convert<Element>(x); });
  });
}

template void Tensor::read(int64_t, int64_t, std::span<float>) const;
template void Tensor::read(int64_t, int64_t, std::span<double>) const;
template void Tensor::read(int64_t, int64_t, std::span<int64_t>) const;
template void Tensor::write(int64_t, std::span<const float>) const;
template void Tensor::write(int64_t, std::span<const double>) const;
template void Tensor::write(int64_t, std::span<const int64_t>) const;

Tensor Tensor::permuted(const Ints& order) const { return view(picked(sizes_, order), 0, picked(strides(), order)); }

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, sizes_);
  // Every weight of most checkpoints comes this way, and twice if it is quantized.
  if (dtype_ == DType::bf16 && dtype == DType::f32) {
    std::transform(data<uint16_t>(), data<uint16_t>() + count(), result.data<uint32_t>(),
                   [](uint32_t bits) { return bits << 16; });
    return result;
  }
  (is_float(dtype_) ? cast_through<double> : cast_through<int64_t>)(*this, result);
  return result;
}

void merge_axes(Ints& sizes, std::initializer_list<Ints*> strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    const auto continues = [&](const Ints* steps) { return (*steps)[kept - 1] == (*steps)[axis] * sizes[axis]; };
    if (kept > 0 && std::ranges::all_of(strides, continues))
      sizes[kept - 1] *= sizes[axis];
    else
      sizes[kept++] = sizes[axis];
    for (Ints* steps : strides) (*steps)[kept - 1] = (*steps)[axis];
  }
  sizes.resize(kept);
  for (Ints* steps : strides) steps->resize(kept);
  if (kept > 0) return;
  sizes.push_back(1);
  for (Ints* steps : strides) steps->push_back(1);
}

void copy_strided(const std::byte* from, Ints from_strides, std::byte* to, Ints to_strides, Ints sizes, int width) {
  if (product(sizes) == 0) return;
  merge_axes(sizes, {&from_strides, &to_strides});
  if (sizes.size() == 1)
    for (Ints* list : {&sizes, &from_strides, &to_strides}) list->insert(list->begin(), 1);
  const auto plane = width == 1   ? copy_plane<1>
                     : width == 2 ? copy_plane<2>
                     : width == 4 ? copy_plane<4>
                                  : copy_plane<8>;
  const size_t outer = sizes.size() - 2;
  Ints index(outer);
  do {
    plane(from + offset_of(index, from_strides) * width, &from_strides[outer],
          to + offset_of(index, to_strides) * width, &to_strides[outer], sizes[outer], sizes[outer + 1]);
  } while (next_index(index, sizes));
}

Ints broadcast_strides(const Ints& sizes, int64_t rank) {
  Ints strides = contiguous_strides(sizes);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    if (sizes[axis] == 1) strides[axis] = 0;
  strides.insert(strides.begin(), rank - sizes.size(), 0);
  return strides;
}

}  // namespace ptec

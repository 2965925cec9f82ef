#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"
#include "base/numeric.h"

namespace ptec {

// Row-major data with fixed sizes. Copies share it, so only a tensor's maker may write to it.
class Tensor {
 public:
  Tensor() = default;
  // Uninitialized.
  Tensor(DType dtype, Ints sizes);
  // Copies `bytes` only if they are misaligned.
  Tensor(DType dtype, Ints sizes, const Bytes& bytes);
  static Tensor of(DType dtype, Ints sizes, std::span<const double> values);
  static Tensor of(DType dtype, Ints sizes, std::span<const int64_t> values);
  // Gathers a strided view of `bytes`, unless it is row-major already. Offset and strides count elements.
  static Tensor from_view(DType dtype, const Ints& sizes, const Bytes& bytes, int64_t offset, const Ints& strides);

  DType dtype() const { return dtype_; }
  const Ints& sizes() const { return sizes_; }
  int64_t size(int64_t axis) const { return sizes_[axis < 0 ? axis + rank() : axis]; }
  int64_t rank() const { return std::ssize(sizes_); }
  int64_t count() const { return product(sizes_); }
  Ints strides() const { return contiguous_strides(sizes_); }
  const Bytes& bytes() const { return bytes_; }
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(const_cast<std::byte*>(bytes_.data()));
  }

  // Elements first, first + step, ... as double, float or int64_t, and back. Both convert as PyTorch's casts do.
  template <class T>
  void read(int64_t first, int64_t step, std::span<T> values) const;
  template <class T>
  void write(int64_t first, std::span<const T> values) const;
  template <class T>
  std::vector<T> values() const {
    std::vector<T> all(count());
    read<T>(0, 1, all);
    return all;
  }
  template <class T>
  Tensor assign(const std::vector<T>& values) const {
    ensure(std::ssize(values) == count(), "a tensor is assigned one value for each element");
    write<T>(0, values);
    return *this;
  }

  Tensor reshaped(Ints sizes) const { return {dtype_, std::move(sizes), bytes_}; }
  Tensor view(const Ints& sizes, int64_t offset, const Ints& strides) const {
    return from_view(dtype_, sizes, bytes_, offset, strides);
  }
  Tensor permuted(const Ints& order) const;
  Tensor cast(DType dtype) const;
  Tensor clone() const { return {dtype_, sizes_, Bytes::copy_of(bytes_.span())}; }

 private:
  DType dtype_ = DType::f32;
  Ints sizes_{0};
  Bytes bytes_;
};
using Tensors = std::vector<Tensor>;

// Copies a strided view of `from` to a strided view of `to`. Strides count elements of `width` bytes.
void copy_strided(const std::byte* from, Ints from_strides, std::byte* to, Ints to_strides, Ints sizes, int width);

// Drops axes of size 1, and merges neighbours that every one of `strides` steps through as one. At least one is left.
void merge_axes(Ints& sizes, std::initializer_list<Ints*> strides);

// Steps `index` to the next position in row-major order. False after the last.
inline bool next_index(Ints& index, std::span<const int64_t> sizes) {
  for (size_t axis = index.size(); axis-- > 0; index[axis] = 0)
    if (++index[axis] < sizes[axis]) return true;
  return false;
}

inline int64_t offset_of(const Ints& index, const Ints& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// Strides with which `sizes` is read when it is broadcast to `rank` axes.
Ints broadcast_strides(const Ints& sizes, int64_t rank);

// items[order[0]], items[order[1]], ...
template <class T>
std::vector<T> picked(const std::vector<T>& items, const Ints& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t at : order) result.push_back(items[at]);
  return result;
}

// A tensor as [outer, size, inner] around one axis.
struct Lanes {
  Lanes(const Ints& sizes, int64_t axis)
      : outer(product(std::span(sizes).first(axis))),
        size(sizes[axis]),
        inner(product(std::span(sizes).subspan(axis + 1))) {}
  int64_t count() const { return outer * inner; }
  // Where element `k` of a lane is.
  int64_t at(int64_t lane, int64_t k) const { return (lane / inner * size + k) * inner + lane % inner; }
  int64_t outer, size, inner;
};

}  // namespace ptec

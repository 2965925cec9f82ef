#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/limits.h"

namespace ptec {

using Ints = std::vector<int64_t>;

// Arithmetic on numbers from a file, which may be anything.
inline int64_t checked_add(int64_t a, int64_t b) {
  require(!__builtin_add_overflow(a, b, &a), "a size is too large for 64 bits");
  return a;
}
inline int64_t checked_mul(int64_t a, int64_t b) {
  require(!__builtin_mul_overflow(a, b, &a), "a size is too large for 64 bits");
  return a;
}
inline int64_t product(std::span<const int64_t> sizes) {
  int64_t total = 1;
  for (const int64_t size : sizes) total = checked_mul(total, size);
  return total;
}

// Refuses a tensor's sizes, none negative, if they pass the limits. An empty tensor's strides have to fit too.
inline void check_sizes(std::span<const int64_t> sizes) {
  limits::rank.check(sizes.size());
  int64_t total = 1;
  for (const int64_t size : sizes) total = checked_mul(total, size + (size == 0));
  limits::elements.check(total);
}

// Division and remainder as in Python. `b` is not 0.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  if (b == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
constexpr int64_t floor_mod(int64_t a, int64_t b) {
  if (b == -1) return 0;
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}
constexpr int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a, b) + (floor_mod(a, b) != 0); }
constexpr uint64_t align_up(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

// Strides, in elements, of a row-major tensor.
inline Ints contiguous_strides(std::span<const int64_t> sizes) {
  Ints strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis-- > 1;) strides[axis - 1] = checked_mul(strides[axis], sizes[axis]);
  return strides;
}

// first, first + 1, ..., last - 1.
inline Ints range(int64_t first, int64_t last) {
  if (first < last) limits::table.check(static_cast<uint64_t>(last) - first);
  Ints numbers;
  while (first < last) numbers.push_back(first++);
  return numbers;
}

constexpr uint64_t mix_hash(uint64_t seed, uint64_t value) {
  seed = (seed ^ value) * 0x9e3779b97f4a7c15;
  return seed ^ seed >> 29;
}

}  // namespace ptec

#pragma once

#include <memory>
#include <vector>

#include "base/dtype.h"
#include "ir/size.h"

namespace ptec {

// How integers stand for reals: real = (integer - zero point) * scale.
struct Encoding {
  int64_t min, max;           // The integers in use. A 4-bit value is an i8 from -8 to 7.
  Ints block;                 // How many elements along each axis share a scale. Empty if all do.
  std::vector<float> scales;  // One for each block, row-major.
  std::vector<int32_t> zero_points;
  bool operator==(const Encoding&) const = default;
};

struct Type {
  DType dtype = DType::f32;
  Shape shape;
  std::shared_ptr<const Encoding> encoding;  // Set on quantized values only.

  int64_t rank() const { return std::ssize(shape); }
  // A negative axis counts from the end.
  const Size& size(int64_t axis) const;
  Size count() const { return product(shape); }
  bool is_static() const { return ptec::is_static(shape); }
  Type with(Shape other) const { return {dtype, std::move(other), encoding}; }
  Type with(DType other) const { return {other, shape}; }
  Type with_size(int64_t axis, Size size) const;
  // Each size at its upper bound. Refuses a size that has none.
  Ints largest() const;
  uint64_t largest_bytes() const { return checked_mul(product(largest()), byte_size(dtype)); }
};
using Types = std::vector<Type>;

bool operator==(const Type& a, const Type& b);
// Whether a value of one type may stand in for one of the other.
bool compatible(const Type& a, const Type& b);
std::string to_string(const Type& type);

// NumPy's rule. A size that varies is never taken to be 1, as in the export.
Shape broadcast(const Shape& a, const Shape& b);
// `axis` in [0, rank). A negative one counts from the end; one out of range is refused.
int64_t normalize_axis(int64_t axis, int64_t rank);

}  // namespace ptec

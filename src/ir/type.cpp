#include "ir/type.h"

#include <algorithm>

#include "base/bytes.h"

namespace ptec {
namespace {

bool same_elements(const Type& a, const Type& b) {
  return a.dtype == b.dtype && (a.encoding == b.encoding || (a.encoding && b.encoding && *a.encoding == *b.encoding));
}

}  // namespace

const Size& Type::size(int64_t axis) const { return shape[normalize_axis(axis, rank())]; }

Type Type::with_size(int64_t axis, Size size) const {
  Type result = *this;
  result.shape[normalize_axis(axis, rank())] = std::move(size);
  return result;
}

Ints Type::largest() const {
  Ints sizes;
  for (const Size& size : shape) {
    require(size.upper() != Size::unbounded, "the size {} has no upper bound", size);
    sizes.push_back(std::max<int64_t>(size.upper(), 0));
  }
  return sizes;
}

bool operator==(const Type& a, const Type& b) { return same_elements(a, b) && a.shape == b.shape; }

bool compatible(const Type& a, const Type& b) {
  return same_elements(a, b) && std::ranges::equal(a.shape, b.shape, may_equal);
}

std::string to_string(const Type& type) {
  std::string text = fmt::format("{}[{}]", type.dtype, join(type.shape, ","));
  if (const Encoding* e = type.encoding.get()) {
    if (e->block.empty())
      return text + fmt::format("{{{}..{} scale {} zero {}}}", e->min, e->max, e->scales[0], e->zero_points[0]);
    const uint64_t hash =
        mix_hash(hash_bytes(as_bytes(std::span(e->scales))), hash_bytes(as_bytes(std::span(e->zero_points))));
    return text + fmt::format("{{{}..{} block [{}] scales {:x}}}", e->min, e->max, join(e->block, ","), hash);
  }
  return text;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (size_t k = 0; k < b.size(); ++k) {
    Size& size = result[a.size() - b.size() + k];
    if (b[k] == 1) continue;
    require(size == 1 || may_equal(size, b[k]), "the shapes [{}] and [{}] do not broadcast", join(a), join(b));
    if (size == 1 || b[k].is_static()) size = b[k];
  }
  return result;
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "there is no axis {} in a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace ptec

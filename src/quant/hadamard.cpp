#include "quant/hadamard.h"

#include <cmath>

#include "ops/create.h"
#include "ops/matmul.h"
#include "ops/shape.h"

namespace ptec::inline quant {

void hadamard(std::span<float> numbers, int64_t size, int64_t width) {
  for (int64_t half = width; half < size * width; half *= 2)
    for (int64_t first = 0; first < std::ssize(numbers); first += 2 * half)
      for (int64_t k = first; k < first + half; ++k) {
        const float a = numbers[k], b = numbers[k + half];
        numbers[k] = a + b;
        numbers[k + half] = a - b;
      }
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  for (float& x : numbers) x *= scale;
}

Value hadamard(Value x, int64_t size) {
  std::vector<float> matrix(size * size);
  for (int64_t k = 0; k < size; ++k) matrix[k * size + k] = 1;
  hadamard(matrix, size);
  const Value weight = constant(x.graph(), Tensor(DType::f32, {size, size}).assign(matrix));
  return reshape(linear(unflatten(x, -1, {x.size(-1).value() / size, size}), weight), x.shape());
}

}  // namespace ptec::inline quant

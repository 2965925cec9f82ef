// Large constants of zeros, such as an empty KV cache, that take no memory.
#pragma once

#include <cstring>

#include "base/pages.h"
#include "ir/constant.h"

namespace ptec {

inline Constant lazy_zeros(const Type& type) {
  return {type, hash_bytes(bytes_of("zeros " + to_string(type))), [type] {
            const size_t size = type.largest_bytes();
            const std::shared_ptr<std::byte> memory = zeroed_pages(size);
            return Tensor(type.dtype, fixed(type.shape), Bytes(memory, {memory.get(), size}));
          }};
}

// Of a constant that is not empty.
inline bool is_zeros(const Constant& constant) {
  const Tensor x = constant.load();
  const bool zeros = *x.data() == std::byte{} && std::memcmp(x.data(), x.data() + 1, x.bytes().size() - 1) == 0;
  x.bytes().release();
  return zeros;
}

}  // namespace ptec

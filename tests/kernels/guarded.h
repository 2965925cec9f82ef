// Arrays that touch a page which may be neither read nor written, so that a kernel that strays faults.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/guard_pages.h"

namespace ptec::kernels {

enum class Guard : uint8_t { after, before };

template <class T>
class Guarded {
 public:
  Guarded(const std::vector<T>& values, Guard guard) : size_(values.size()) {
    const size_t bytes = size_ * sizeof(T), usable = (bytes + guard_bytes - 1) / guard_bytes * guard_bytes;
    pages_ = between_guards(usable);
    char* const first = static_cast<char*>(pages_.get()) + guard_bytes;
    data_ = reinterpret_cast<T*>(guard == Guard::before ? first : first + usable - bytes);
    std::copy(values.begin(), values.end(), data_);
  }

  operator T*() const { return data_; }
  T* data() const { return data_; }
  std::vector<T> values() const { return {data_, data_ + size_}; }

 private:
  std::shared_ptr<void> pages_;
  T* data_;
  size_t size_;
};

}  // namespace ptec::kernels

// Arrays that touch a page which may be neither read nor written, so that a kernel that strays faults.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

namespace ptec::kernels {

enum class Guard : uint8_t { after, before };

template <class T>
class Guarded {
 public:
  Guarded(const std::vector<T>& values, Guard guard) : size_(values.size()) {
    const size_t page = sysconf(_SC_PAGESIZE), bytes = size_ * sizeof(T), usable = (bytes + page - 1) / page * page;
    const size_t total = usable + 2 * page;
    void* const mapped = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    pages_.reset(mapped, [total](void* pages) { munmap(pages, total); });
    char* const first = static_cast<char*>(mapped) + page;
    if (usable > 0 && mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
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

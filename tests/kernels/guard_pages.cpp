#include "kernels/guard_pages.h"

#include <new>

#ifdef _WIN32
#include <windows.h>

std::shared_ptr<void> ptec::kernels::between_guards(size_t usable) {
  auto* start = static_cast<char*>(VirtualAlloc(nullptr, usable + 2 * guard_bytes, MEM_RESERVE, PAGE_NOACCESS));
  if (!start || (usable > 0 && !VirtualAlloc(start + guard_bytes, usable, MEM_COMMIT, PAGE_READWRITE)))
    throw std::bad_alloc();
  return {start, [](void* pages) { VirtualFree(pages, 0, MEM_RELEASE); }};
}
#else
#include <sys/mman.h>

std::shared_ptr<void> ptec::kernels::between_guards(size_t usable) {
  const size_t total = usable + 2 * guard_bytes;
  auto* start = static_cast<char*>(mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (start == MAP_FAILED || (usable > 0 && mprotect(start + guard_bytes, usable, PROT_READ | PROT_WRITE) != 0))
    throw std::bad_alloc();
  return {start, [total](void* pages) { munmap(pages, total); }};
}
#endif

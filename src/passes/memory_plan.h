// Packs buffers into one arena so that two that are live at once never share a byte.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ptec::inline passes {

struct Lifetime {
  uint64_t size;
  int first, last;  // Instruction indices, inclusive.
};

struct MemoryPlan {
  std::vector<uint64_t> offsets;  // One for each lifetime. They and the size are multiples of 16.
  uint64_t size = 0;
};

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes);

}  // namespace ptec::inline passes

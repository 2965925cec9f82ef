#pragma once

#include <cstddef>
#include <memory>

namespace ptec::kernels {

// A whole number of pages on every system.
constexpr size_t guard_bytes = 64 << 10;

// That many bytes, with guard_bytes that may be neither read nor written on each side. It points to the first of those.
std::shared_ptr<void> between_guards(size_t usable);

}  // namespace ptec::kernels

// What a file may ask for. Each is far above real use, and docs/limits.md lists them.
#pragma once

#include <cstdint>

namespace ptec::limits {

struct Limit {
  // Refuses a count past the limit.
  void check(uint64_t count) const {
    if (count > most) [[unlikely]]
      refuse(count);
  }
  [[noreturn]] void refuse(uint64_t count) const;

  uint64_t most;
  const char* what;
};

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
// A fuzzer allows little time and memory, and should trip only over what no limit bounds.
constexpr uint64_t shrink = 1024;
#else
constexpr uint64_t shrink = 1;
#endif

constexpr Limit rank{64, "axes in a tensor"};
// A tensor's bytes, and sums of a few such numbers, then fit 64 bits.
constexpr Limit elements{uint64_t{1} << 48, "elements in a tensor"};
// A product of two of these fits 64 bits.
constexpr Limit window{uint64_t{1} << 30, "as a window's size, stride, dilation or padding"};
constexpr Limit nesting{32, "levels of branches and loops"};
constexpr Limit nodes{(1 << 24) / shrink, "ops in a graph"};
constexpr Limit pieces{(1 << 20) / shrink, "pieces from one op"};
constexpr Limit table{(1 << 26) / shrink, "numbers in a table that is worked out on import"};
constexpr Limit pickle_values{(1 << 23) / shrink, "values in a pickle"};
constexpr Limit description{(1 << 30) / shrink, "bytes of JSON or pickle"};

// An archive may unpack to this many bytes, and this many more for each byte that it has.
constexpr uint64_t inflated_bytes = (1 << 30) / shrink, inflation = 200;
// A flatbuffer may refer to the same lists and strings until it has been read this many times over.
constexpr uint64_t rereading = 32;
// How much larger than its inputs a folded constant may be. Past this, computing it at each call is the lesser evil.
constexpr uint64_t folding_growth = (16 << 20) / shrink, broadcast_growth = (1 << 20) / shrink;

}  // namespace ptec::limits

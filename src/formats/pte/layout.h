// Where a program's data goes in the .pte and the .ptd. Private to the writer.
#pragma once

#include <map>

#include "formats/pte/pte.h"

namespace ptec::pte {

struct Segment {
  uint64_t offset = 0, size = 0;
};

// One file's data, with offsets from its segment base. Each blob is there once: segments overlap where it has
// several uses.
struct Area {
  std::vector<Segment> segments;
  uint64_t size = 0;
};

struct Placement {
  bool constant = false, initial = false, named = false;  // Used by kernels, by state and by delegates.
  bool external = false;                                  // In the .ptd.
  uint64_t offset = 0;
  uint32_t segment = 0;                            // Its own, if it is named or external.
  uint32_t constant_index = 0, initial_index = 0;  // Into the two tables of offsets, unless it is external.
  bool used() const { return constant || initial || named; }
};

struct Layout {
  static constexpr uint32_t constant_segment = 0, initial_segment = 1;
  static constexpr uint64_t over_read = 16;  // How far XNNPACK may read past a tensor.

  Area program, weights;
  std::vector<Placement> blobs;
  std::vector<uint64_t> constant_offsets{0}, initial_offsets{0};  // The runtime skips entry 0.
  std::map<const Delegate*, uint32_t> payload_segments;
};

Layout lay_out(const Program& program, bool separate_weights);

// All of each file before its segment base: header, flatbuffer and padding. `weights` is empty unless asked for.
struct Heads {
  Bytes program, weights;
};
Heads write_heads(const Program& program, const Layout& layout, bool separate_weights);

}  // namespace ptec::pte

// The half of verify() that follows a method's instructions through its memory.
#pragma once

#include "formats/pte/pte.h"

namespace ptec::inline backends {

// The tensors and scalars that one instruction touches, as indices of values, with lists opened.
struct Access {
  std::vector<int> reads, writes, updates;
  int view = -1;  // The result of an et_view of reads[0].
};

// Throws a Bug if anything is read before it is written or after it is overwritten. The method's values, indices and
// jumps are known to be sound, and there is an access for each instruction.
void verify_flow(const pte::Method& method, const std::vector<Access>& accesses);

inline uint64_t bytes_in(const pte::Tensor& tensor) { return product(tensor.sizes) * byte_size(tensor.dtype); }
inline bool is_state(const pte::Tensor& tensor) { return tensor.offset && (tensor.blob || tensor.zeroed); }
// What the tensor at `index` shares with its aliases and with no other.
inline int buffer_of(const pte::Tensor& tensor, int index) { return tensor.buffer >= 0 ? tensor.buffer : -1 - index; }
// Such as "instruction 3 (aten::add.out)".
std::string describe_instruction(const pte::Method& method, size_t index);

}  // namespace ptec::inline backends

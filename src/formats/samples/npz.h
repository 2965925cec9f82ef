#pragma once

#include <string>
#include <vector>

#include "formats/stored_tensor.h"

namespace ptec::npz {

// The arrays of a NumPy archive by key, in the file's order. Errors do not name the file: the caller does.
std::vector<std::pair<std::string, StoredTensor>> read(const Bytes& file);

// The first array of a .npy file.
StoredTensor read_array(const Bytes& npy);
// All of them, as numpy.save may be called on one open file again and again.
std::vector<StoredTensor> read_appended(const Bytes& npy);

struct Array {
  DType dtype;  // Not bf16, which NumPy lacks.
  Ints sizes;
  ByteSpan data;  // Row-major.
};
// Writes them as arr_0, arr_1, ...
void write(const std::string& path, const std::vector<Array>& arrays);

}  // namespace ptec::npz

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/dtype.h"

namespace ptec::inline runtime {

// Row-major data. A Python number is an array of rank 0.
struct Array {
  std::string name;
  DType dtype = DType::f32;
  std::vector<int64_t> sizes;
  Bytes data;
};
using Arrays = std::vector<Array>;

// One call's inputs, in files that have yet to be read.
struct SampleCall {
  std::string name;    // Such as cats/1.jpg, or stacked.npy[3].
  std::string source;  // The same with the whole path, for errors.
  std::function<Arrays()> load;
  bool is_decoded = false;  // From pictures or sound.
};

// A .npz, .npy or .safetensors file or one from torch.save, whatever it is called. The arrays of a .npy, a tuple or a
// list have no names.
Arrays read_arrays(const std::string& path);
Arrays read_npz(const std::string& path);
// As arr_0, arr_1, ..., with bfloat16 as float32.
void write_npz(const std::string& path, const Arrays& arrays);
// One line, with the type and the first few elements.
std::string to_string(const Array& array);
// Its name, dtype and sizes, and if asked its elements, row-major. Those that are not finite are strings.
std::string to_json(const Array& array, bool with_values);

}  // namespace ptec::inline runtime

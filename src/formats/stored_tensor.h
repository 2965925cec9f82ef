#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/dtype.h"
#include "base/numeric.h"

namespace ptec::inline formats {

// The bytes that one or more tensors in a file are views of. Nothing is read until load().
class Storage {
 public:
  virtual ~Storage() = default;
  virtual uint64_t size() const = 0;
  // Equal bytes have equal checksums. They are read for it only if the file records none.
  virtual uint32_t checksum() const = 0;
  // Refuses bytes that do not match the checksum, which is worked out on the first call only. Thread-safe.
  virtual Bytes load() const = 0;
};

// A tensor in a file. Every element is known to lie inside the storage.
// Tensors that shared memory when they were saved have the same `storage` pointer.
struct StoredTensor {
  DType dtype = DType::f32;
  Ints sizes, strides;  // Strides are in elements, and not negative.
  int64_t offset = 0;   // In elements.
  std::shared_ptr<const Storage> storage;
};

// Storage for bytes that need no check.
std::shared_ptr<const Storage> storage_of(Bytes bytes);
// Refuses a tensor that breaks the promises above. The storage of one without elements may be null, and is then set.
void validate(StoredTensor& tensor);

}  // namespace ptec::inline formats

#include "formats/stored_tensor.h"

#include <algorithm>

#include "formats/zip.h"

namespace ptec::inline formats {
namespace {

class PlainStorage final : public Storage {
 public:
  explicit PlainStorage(Bytes bytes) : bytes_(std::move(bytes)), checksum_(zip::crc32(bytes_.span())) {}
  uint64_t size() const override { return bytes_.size(); }
  uint32_t checksum() const override { return checksum_; }
  Bytes load() const override { return bytes_; }

 private:
  Bytes bytes_;
  uint32_t checksum_;
};

}  // namespace

std::shared_ptr<const Storage> storage_of(Bytes bytes) { return std::make_shared<PlainStorage>(std::move(bytes)); }

void validate(StoredTensor& tensor) {
  const auto negative = [](int64_t number) { return number < 0; };
  require(tensor.sizes.size() == tensor.strides.size() && tensor.offset >= 0 &&
              std::ranges::none_of(tensor.sizes, negative) && std::ranges::none_of(tensor.strides, negative),
          "its sizes, strides or offset are impossible");
  check_sizes(tensor.sizes);
  if (!tensor.storage) tensor.storage = storage_of({});
  if (checked_mul(product(tensor.sizes), byte_size(tensor.dtype)) == 0) {
    tensor.offset = 0;
    return;
  }
  int64_t last = tensor.offset;
  for (size_t axis = 0; axis < tensor.sizes.size(); ++axis)
    last = checked_add(last, checked_mul(tensor.sizes[axis] - 1, tensor.strides[axis]));
  const uint64_t needed = checked_mul(checked_add(last, 1), byte_size(tensor.dtype));
  require(needed <= tensor.storage->size(), "it needs {} bytes, but the file has {} for it", needed,
          tensor.storage->size());
}

}  // namespace ptec::inline formats

// Reading a flatbuffer that may be anything, for the readers' own files.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstring>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/limits.h"

namespace ptec::inline formats {

// `bytes` is aligned.
inline bool is_sound(const Bytes& bytes, bool (*verify)(flatbuffers::Verifier&)) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return false;
  // A table takes at least 4 bytes, so this admits any real file and no tables that are shared without end.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), 16, bytes.size() / 4);
  return verify(verifier);
}

// The verifier lets any field be absent.
template <class T>
const T& present(const T* field) {
  require(field != nullptr, "it is damaged: a required field is missing");
  return *field;
}

// Copies lists and strings out. Tables may share them, so a small file could otherwise ask for all memory.
class FlatCopier {
 public:
  explicit FlatCopier(uint64_t file_size) : left_(file_size * limits::rereading) {}

  // Empty if the list is absent.
  template <class Item, class T>
  std::vector<Item> items(const flatbuffers::Vector<T>* list) {
    const size_t count = list ? list->size() : 0;
    spend(count * sizeof(T));
    std::vector<Item> all(count);
    for (size_t k = 0; k < count; ++k) {
      // The verifier does not check that numbers of eight bytes are aligned.
      if constexpr (std::is_arithmetic_v<T>) {
        T number;
        std::memcpy(&number, list->Data() + k * sizeof(T), sizeof(T));
        all[k] = static_cast<Item>(number);
      } else {
        all[k] = list->Get(k);
      }
    }
    return all;
  }
  template <class T>
  std::vector<const T*> tables(const flatbuffers::Vector<flatbuffers::Offset<T>>* list) {
    return items<const T*>(list);
  }
  std::string text(const flatbuffers::String* field) {
    spend(field ? field->size() : 0);
    return field ? field->str() : "";
  }

 private:
  void spend(uint64_t bytes) {
    require(bytes <= left_, "it is damaged: it refers to the same data over and over");
    left_ -= bytes;
  }
  uint64_t left_;
};

}  // namespace ptec::inline formats

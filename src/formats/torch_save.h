// What torch.save writes: a zip with one pickle, and an entry for each storage that the pickle refers to.
#pragma once

#include <map>

#include "formats/pickle.h"
#include "formats/zip.h"

namespace ptec::inline formats {

class TorchSave {
 public:
  explicit TorchSave(zip::Archive archive);

  const pickle::Value& root() const { return pickle_.root(); }
  // Whether `value` is a tensor of any sort, readable or not.
  static bool is_tensor(const pickle::Value& value);
  // Empty for a subclass that only wraps other tensors. Errors speak of the value as "it".
  std::optional<StoredTensor> tensor(const pickle::Value& value);
  // The tensors inside such a subclass, by attribute: "a.b" if a is a subclass too.
  std::map<std::string, StoredTensor> parts(const pickle::Value& value);

 private:
  StoredTensor rebuild(const pickle::Value& arguments, bool has_dtype);
  void add_parts(const pickle::Value& value, const std::string& prefix, int& budget,
                 std::map<std::string, StoredTensor>& parts);

  zip::Archive archive_;
  std::string folder_;
  pickle::Pickle pickle_;
};

// Refuses an archive that a big-endian machine saved in `folder`.
void check_byte_order(const zip::Archive& archive, const std::string& folder);
// Why a tensor that has a shape but no bytes cannot be used.
inline constexpr std::string_view saved_without_data = "it was saved without data, as a fake or meta tensor";

}  // namespace ptec::inline formats

#pragma once

#include <set>

#include "formats/checkpoint.h"
#include "ir/constant.h"

namespace ptec {

// A checkpoint's tensors as lazy f32 constants, with a note of those that were asked for.
class DecoderWeights {
 public:
  explicit DecoderWeights(const std::map<std::string, StoredTensor>& tensors) : tensors_(tensors) {}

  bool has(const std::string& name) const { return tensors_.contains(name); }
  // Refuses a tensor that is missing, or that is not floats of these sizes.
  Constant get(const std::string& name, const Ints& sizes) { return rows(name, sizes, 0, sizes[0]); }
  Constant rows(const std::string& name, const Ints& sizes, int64_t first, int64_t count);
  void refuse_unused() const;

 private:
  const std::map<std::string, StoredTensor>& tensors_;
  std::set<std::string> used_;
};

}  // namespace ptec

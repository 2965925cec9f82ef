#pragma once

#include <set>

#include "formats/checkpoint/checkpoint.h"
#include "ir/constant.h"

namespace ptec::inline models {

// By a tensor's name.
using TensorFilter = std::function<bool(const std::string&)>;

// A checkpoint's tensors as lazy f32 constants, with its adapter merged in, and a note of those that were asked for.
class DecoderWeights {
 public:
  explicit DecoderWeights(const checkpoint::Checkpoint& checkpoint)
      : tensors_(checkpoint.tensors), loras_(checkpoint.loras) {}

  bool has(const std::string& name) const { return tensors_.contains(name); }
  // Refuses a tensor that is missing, or that is not floats of these sizes.
  Constant get(const std::string& name, const Ints& sizes) { return rows(name, sizes, 0, sizes[0]); }
  Constant rows(const std::string& name, const Ints& sizes, int64_t first, int64_t count);
  // Some rows of the matrix `index` in a stack of them, which has `sizes`.
  Constant stacked_rows(const std::string& name, const Ints& sizes, int64_t index, int64_t first, int64_t count);
  // The tensor may be there, and go unused.
  void ignore(const std::string& name) {
    if (has(name)) used_.insert(name);
  }
  // What the adapter adds to the bias of those rows of a module's weight, if anything. Ask for the weight first.
  std::optional<Constant> added_bias(const std::string& module, int64_t first, int64_t count) const;
  // With no filter, of them all.
  void refuse_unused(const TensorFilter& is_to_use = {}) const;

 private:
  // The elements from `first` on, as a tensor of the sizes `part`, in the dtype that the file has.
  Constant stored_part(const std::string& name, const Ints& sizes, int64_t first, const Ints& part);

  const std::map<std::string, StoredTensor>& tensors_;
  const std::map<std::string, checkpoint::Lora>& loras_;
  std::set<std::string> used_;
};

}  // namespace ptec::inline models

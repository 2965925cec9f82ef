// A model's inputs from a picture or a recording.
#pragma once

#include "ir/method.h"
#include "runtime/sample_options.h"

namespace ptec::inline runtime {

struct MediaReader {
  // A tensor for each of the graph's inputs, with a first axis of 1 if the model takes a batch.
  std::function<Tensors(const Bytes& file)> read;
  int64_t batch = 1;  // How many files the model needs for a call.
};
// Each refuses a model that takes no such thing, and says what it will do.
MediaReader picture_reader(const Method& method, SampleOptions options);
MediaReader sound_reader(const Method& method, const SampleOptions& options);

// The input that a file fills. Any other is the mask that shows which part of it is not padding.
class MediaInputs {
 public:
  // Refuses a model with further inputs. `what` is "a picture" or the like.
  MediaInputs(const Method& method, std::string_view what);

  const Port& port() const { return port_; }
  const Type& type() const { return type_; }
  bool has_mask() const { return mask_.has_value(); }
  // The axis's size, or 0 if it varies.
  int64_t fixed_size(int64_t axis) const;
  int64_t batch() const { return std::max<int64_t>(type_.size(0).lower(), 1); }
  // The refusal of a model whose input has another form.
  Error unsuitable(std::string_view forms) const;
  // In the graph's order. The mask takes the dtype and rank that the model wants.
  Tensors with_mask(const Tensor& data, const Tensor& mask) const;

 private:
  std::string_view what_;
  Port port_;
  Type type_;
  std::optional<Type> mask_;
  bool mask_leads_ = false;
};

}  // namespace ptec::inline runtime

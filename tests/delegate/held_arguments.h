// A partition's arguments, in tensors of their own.
#pragma once

#include "delegate/loaded_partition.h"

namespace ptec::delegate {

class HeldArguments : public Arguments {
 public:
  HeldArguments(const Tensors& inputs, const Ints& sizes, const Types& outputs)
      : sizes_(sizes), first_size_(inputs.size()) {
    for (const ptec::Tensor& x : inputs) hold(x);
    for (size_t k = 0; k < sizes.size(); ++k) hold({});
    for (const Type& type : outputs) hold({type.dtype, {0}});
  }

  size_t count() const override { return tensors.size(); }
  int64_t integer(size_t k) const override {
    require(k >= first_size_ && k - first_size_ < sizes_.size(), "argument {} is not an integer", k);
    return sizes_[k - first_size_];
  }
  Tensor tensor(size_t k) const override { return {shapes_[k], tensors[k].dtype(), tensors[k].data()}; }
  void resize(size_t k, std::span<const int32_t> sizes) override {
    shapes_[k].assign(sizes.begin(), sizes.end());
    if (!std::ranges::equal(tensors[k].sizes(), sizes))
      tensors[k] = {tensors[k].dtype(), Ints(sizes.begin(), sizes.end())};
  }

  Tensors tensors;

 private:
  void hold(const ptec::Tensor& x) {
    tensors.push_back(x);
    shapes_.emplace_back(x.sizes().begin(), x.sizes().end());
  }

  Ints sizes_;
  size_t first_size_;
  std::vector<std::vector<int32_t>> shapes_;
};

}  // namespace ptec::delegate

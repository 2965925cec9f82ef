// The last linear layer of a language model.
#pragma once

#include "ir/graph.h"

namespace ptec::inline quant {

// Most programs give it only the last position of each call. But every position stands for what it may be given.
struct Head {
  // Its input, had every one of these rows of `source` been kept.
  Tensor input(const Tensor& rows) const;

  const Node *layer = nullptr, *norm = nullptr;
  Value source;  // Every position, perhaps ahead of that norm. Failing that, the layer's own input.
};

// Its layer is null if the graph has no linear layer.
Head find_head(const Graph& graph);

}  // namespace ptec::inline quant

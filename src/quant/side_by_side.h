// Writing one text reads all of a model's weights for each token. Writing dozens at once takes little longer.
#pragma once

#include "ir/graph.h"

namespace ptec::inline quant {

// Copies of a decoder that are at the same position, each with its own tokens and state. A linear layer works on the
// rows of them all.
struct SideBySide {
  // Takes the positions, then each copy's tokens. Gives each copy's logits, then the input of each of `readers`.
  Body graph = std::make_shared<Graph>();
  int64_t copies = 0;
  // Linear layers of the decoder that read one value. Its rows are those of the first copy, then the second, and so on.
  std::vector<std::vector<const Node*>> readers;
};

// The decoder takes tokens and positions, and its first output is the logits. It gets only one copy if the sizes of its
// values depend on the tokens, as those of experts do.
SideBySide side_by_side(const Graph& decoder, int64_t copies);

}  // namespace ptec::inline quant

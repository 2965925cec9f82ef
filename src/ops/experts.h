// How the experts of a mixture are known in a graph: by the size that counts their rows.
#pragma once

#include "ir/size.h"

namespace ptec {

inline constexpr std::string_view routed_prefix = "routed";

// How many of a call's tokens have chosen an expert. `id` tells it from the graph's other experts.
inline Size routed_tokens(int id, int64_t most) {
  return Size::symbol(fmt::format("{}{}", routed_prefix, id), 0, most);
}

inline bool counts_routed_tokens(const Size& size) {
  return size.linear_symbol() && size.linear_symbol()->text.starts_with(routed_prefix);
}

}  // namespace ptec

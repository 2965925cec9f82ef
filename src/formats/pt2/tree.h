// How a model's inputs or outputs nest, from PyTorch's pytree form.
#pragma once

#include "formats/pt2/json.h"

namespace ptec::pt2 {

struct Tree {
  std::vector<std::string> keys;  // Of the first children, if they have more than positions.
  std::vector<Tree> children;
  std::optional<size_t> leaf;

  // By its key or position. Null if there is none.
  const Tree* child(const std::string& key) const;
};

// `spec` is an in_spec or an out_spec. Its leaves are numbered from `leaves`, which is moved past them.
Tree read_tree(std::string_view spec, Json graph_module, size_t& leaves);
std::vector<std::string> key_list(Json list);

// The keys and positions that lead to each leaf, joined by dots, as in "hidden_states.0". Positions ahead of the first
// key are left out unless they tell two leaves apart. A leaf with no key on its way has an empty name.
std::vector<std::string> leaf_names(const Tree& tree);

}  // namespace ptec::pt2

// Reading and writing at positions.
#include <algorithm>

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/shape.h"

namespace ptec {
namespace {

// x[indices] as one lookup: the indexed axes are brought together and merged into `axis` of `table`.
struct Lookup {
  Lookup(Value x, const Values& indices) {
    require(std::ssize(indices) <= x.rank(), "it has more indices than {} has axes", x.type());
    Ints indexed, others;
    for (int64_t k = 0; k < x.rank(); ++k) (k < std::ssize(indices) && indices[k] ? indexed : others).push_back(k);
    require(!indexed.empty(), "it has no index");
    // As in NumPy, the result's new axes go first unless the indexed ones are neighbours.
    axis = indexed.back() - indexed[0] + 1 == std::ssize(indexed) ? indexed[0] : 0;
    order = others;
    order.insert(order.begin() + axis, indexed.begin(), indexed.end());
    table = flatten(permute(x, order), axis, axis + std::ssize(indexed) - 1);
    for (const int64_t k : indexed) {
      require(indices[k].dtype() != DType::boolean && indices[k].dtype() != DType::u8,
              "indexing by a mask is not supported");
      const Value next = wrap_positions(indices[k], x.size(k));
      positions = positions ? positions * size_value(x.graph(), x.size(k)) + next : next;
    }
  }
  Ints order;
  int64_t axis;
  Value table, positions;
};

Value indexed(Call& c) {
  const Lookup lookup(c.self(), c.tensors("indices"));
  return take(lookup.table, lookup.axis, lookup.positions);
}

Value embedding(Call& c) {
  c.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});  // They only affect gradients.
  return take(c.tensor("weight"), 0, c.tensor("indices"));
}

Value selected(Call& c) {
  const Value x = with_rank(c.self(), 1);
  return reshape(take(x, c.axis("dim", x.rank()), flatten(c.tensor("index"))), c.result().shape);
}

Value gathered(Call& c) {
  c.ignore({"sparse_grad"});
  const Value x = with_rank(c.self(), 1);
  return reshape(gather(x, c.axis("dim", x.rank()), with_rank(c.tensor("index"), 1)), c.result().shape);
}

Value copied_at(Call& c) {
  const Value x = with_rank(c.self(), 1);
  return reshape(put(x, c.axis("dim", x.rank()), c.tensor("index"), c.tensor("source")), c.result().shape);
}

const Importers rows{
    {"index.Tensor _unsafe_index", indexed, Importer::linear},
    {"embedding", embedding},
    {"index_select", selected, Importer::linear},
    {"gather", gathered, Importer::linear},
    {"index_copy", copied_at, Importer::linear},
};

}  // namespace
}  // namespace ptec

#include "models/blocks/blocks.h"
#include "ops/shape.h"

namespace ptec::inline models {

Value split_heads(Value x, int64_t heads) { return transpose(unflatten(x, -1, {heads, x.size(-1) / heads}), 1, 2); }

Value merge_heads(Value x) { return flatten(transpose(x, 1, 2), 2); }

}  // namespace ptec::inline models

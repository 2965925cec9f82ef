#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ir/op.h"

namespace ptec {

// A tensor that is known at compile time, and the op that yields it. A large one is held as a recipe over the mapped
// input, and worked out again at each load(), so that memory follows the largest tensor rather than the model.
class Constant {
 public:
  static const OpInfo info;

  Constant() : Constant(Tensor()) {}
  explicit Constant(const Tensor& tensor);
  // Constants can be found equal only if their hashes are.
  Constant(Type type, uint64_t hash, std::function<Tensor()> load);
  // The first `type.count()` elements of a file's bytes.
  static Constant stored(const Type& type, uint64_t hash, const Bytes& bytes);
  // Result `output` of `op` on `inputs`.
  static Constant derive(const Op& op, const std::vector<Constant>& inputs, int output = 0);

  const Type& type() const;
  uint64_t hash() const;
  // Thread-safe. Call release() on the result's bytes when done with a large one.
  Tensor load() const;
  // Calls `visit` with each run of `step` positions on the first axis, and where it starts. The whole is not held if
  // the recipe can do without. With `parallel`, a large one's runs are visited on several threads.
  void each_rows(int64_t step, bool parallel, const std::function<void(int64_t first, const Tensor&)>& visit) const;
  // The value of every element, if that is one number and cheap to see.
  std::optional<double> uniform() const;
  // May have to load both.
  bool operator==(const Constant& other) const;
  // Whether they can be seen to be equal without loading anything large.
  bool same_recipe(const Constant& other) const;
  bool is_derived() const;
  // What this was derived from, if by that op. Only for an op that is kept whole is that sure to be known.
  const Constant* operand_of(const OpInfo& op) const;

  // The last op of its recipe, if it still has one.
  const Op* last_op() const;

  void fields(Fields& f) { f("value", *this); }
  Type infer(const Types& in) const;
  Tensor run(const Frame&) const { return load(); }

 private:
  struct Recipe;
  std::shared_ptr<Recipe> recipe_;
};

}  // namespace ptec

#include "ir/constant.h"

#include <algorithm>

#include "ir/define_op.h"
#include "ir/text.h"

namespace ptec {
namespace {

// Smaller results are worked out at once, so that passes can look at them.
constexpr uint64_t eager_bytes = 16 << 10;
// A longer recipe is worked out and kept: shared steps would otherwise be repeated, and a long chain overflow the
// stack.
constexpr int most_steps = 48;

}  // namespace

struct Constant::Recipe {
  Type type;
  uint64_t hash;
  std::function<Tensor()> load;
  int steps = 0;
};

const OpInfo Constant::info = define_op<Constant>("constant");

Constant::Constant(const Tensor& tensor)
    : Constant({tensor.dtype(), shape_of(tensor.sizes())}, hash_bytes(tensor.bytes().span()),
               [tensor] { return tensor; }) {}

Constant::Constant(Type type, uint64_t hash, std::function<Tensor()> load)
    : recipe_(std::make_shared<Recipe>(Recipe{std::move(type), hash, std::move(load)})) {}

Constant Constant::derive(const Op& op, const std::vector<Constant>& inputs, int output) {
  Types input_types;
  uint64_t hash = mix_hash(hash_bytes(bytes_of(to_string(op))), output), bytes = 0;
  int steps = 1;
  for (const Constant& input : inputs) {
    input_types.push_back(input.type());
    hash = mix_hash(hash, input.hash());
    bytes = std::max(bytes, input.type().largest_bytes());
    steps += input.recipe_->steps;
  }
  const Types types = op.infer(input_types);
  Constant result(types[output], hash, [op, inputs, types, output] {
    Tensors in;
    for (const Constant& input : inputs) in.push_back(input.load());
    Session session;
    Tensor out = op.run({in, types, session})[output];
    for (const Tensor& used : in)
      if (used.data() != out.data()) used.bytes().release();
    return out;
  });
  result.recipe_->steps = steps;
  if (steps <= most_steps && std::max(bytes, result.type().largest_bytes()) > eager_bytes) return result;
  result = Constant(result.load());
  result.recipe_->type = types[output];
  return result;
}

const Type& Constant::type() const { return recipe_->type; }
uint64_t Constant::hash() const { return recipe_->hash; }
Tensor Constant::load() const { return recipe_->load(); }

Type Constant::infer(const Types& in) const {
  expect_inputs(in, 0, 0);
  return type();
}

std::optional<double> Constant::uniform() const {
  if (type().encoding || type().count() == 0 || type().largest_bytes() > eager_bytes) return std::nullopt;
  const Tensor tensor = load();
  const int width = byte_size(tensor.dtype());
  if (std::memcmp(tensor.data(), tensor.data() + width, tensor.bytes().size() - width) != 0) return std::nullopt;
  double value = 0;
  tensor.read<double>(0, 1, {&value, 1});
  // A double would round such an integer.
  if (tensor.dtype() == DType::i64 && std::abs(value) >= 0x1p53) return std::nullopt;
  return value;
}

bool Constant::operator==(const Constant& other) const {
  if (recipe_ == other.recipe_) return true;
  if (hash() != other.hash() || type() != other.type()) return false;
  const Bytes a = load().bytes(), b = other.load().bytes();
  const bool equal = a.data() == b.data() || a.text() == b.text();
  a.release();
  b.release();
  return equal;
}

}  // namespace ptec

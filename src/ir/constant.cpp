#include "ir/constant.h"

#include <algorithm>

#include "base/threads.h"
#include "ir/define_op.h"
#include "ir/text.h"

namespace ptec {
namespace {

// Smaller results are worked out at once, so that passes can look at them.
constexpr uint64_t eager_bytes = 16 << 10;
// A longer recipe is worked out and kept: shared steps would otherwise be repeated, and a long chain overflow the
// stack.
constexpr int most_steps = 48;
constexpr int64_t chunk_bytes = 128 << 10;

bool same_bytes(const Constant& first, const Constant& second) {
  const Bytes a = first.load().bytes(), b = second.load().bytes();
  constexpr size_t step = 32 << 20;  // So that no more of two mapped weights is resident.
  bool equal = a.size() == b.size();
  for (size_t at = 0; equal && at < a.size() && a.data() != b.data(); at += step) {
    const Bytes x = a.slice(at, std::min(step, a.size() - at)), y = b.slice(at, x.size());
    equal = x.text() == y.text();
    x.release();
    y.release();
  }
  a.release();
  b.release();
  return equal;
}

}  // namespace

// A leaf has `fetch`; any other recipe is result `output` of an op on other constants.
struct Constant::Recipe {
  using Rows = std::function<Tensor(int64_t first, int64_t count)>;

  Tensor load() const {
    if (fetch) return fetch();
    if (!by_rows) {
      Tensors in;
      for (const Constant& input : inputs) in.push_back(input.load());
      Tensor out = run(in, types);
      for (const Tensor& used : in)
        if (used.data() != out.data()) used.bytes().release();
      return out;
    }
    // A few rows at a time, so that the steps between stay in the cache and need no memory of their own.
    Tensor out(type.dtype, fixed(type.shape));
    const int64_t row_bytes = std::ssize(out.bytes()) / out.size(0),
                  step = std::max<int64_t>(chunk_bytes / row_bytes, 1);
    each_rows(step, false, [&](int64_t first, const Tensor& part) {
      std::memcpy(out.data() + first * row_bytes, part.data(), part.bytes().size());
    });
    return out;
  }

  void each_rows(int64_t step, bool parallel, const std::function<void(int64_t, const Tensor&)>& visit) const {
    Tensors sources;
    const Rows rows = open(type, sources);
    const int64_t count = type.size(0).value();
    parallel_for(ceil_div(count, step), parallel && type.largest_bytes() > 4 * chunk_bytes ? available_cpus() : 1,
                 [&](size_t k) {
                   const int64_t first = static_cast<int64_t>(k) * step;
                   visit(first, rows(first, std::min(step, count - first)));
                 });
    for (const Tensor& used : sources) used.bytes().release();
  }

  // What is needed of this constant for some rows of `user`. It is all of it, if it is broadcast along them.
  Rows open(const Type& user, Tensors& sources) const {
    const bool aligned = type.rank() == user.rank() && type.size(0) == user.size(0);
    if (aligned && by_rows) {
      std::vector<Rows> operands;
      for (const Constant& input : inputs) operands.push_back(input.recipe_->open(type, sources));
      return [this, operands](int64_t first, int64_t count) {
        Tensors in;
        for (const Rows& operand : operands) in.push_back(operand(first, count));
        return run(in, {type.with_size(0, count)});
      };
    }
    return [aligned, whole = sources.emplace_back(load())](int64_t first, int64_t count) {
      if (!aligned) return whole;
      Ints sizes = whole.sizes();
      sizes[0] = count;
      return whole.view(sizes, first * whole.strides()[0], whole.strides());
    };
  }

  Tensor run(const Tensors& in, const Types& out) const {
    Session session;
    Types in_types;
    for (const Constant& input : inputs) in_types.push_back(input.type());
    return op->run({in, out, session, in_types})[output];
  }

  Type type;
  uint64_t hash;
  std::function<Tensor()> fetch;
  std::optional<Op> op;
  std::vector<Constant> inputs;
  Types types;
  int output = 0, steps = 0;
  bool by_rows = false;
};

const OpInfo Constant::info = define_op<Constant>("constant");

Constant::Constant(const Tensor& tensor)
    : Constant({tensor.dtype(), shape_of(tensor.sizes())}, hash_bytes(tensor.bytes().span()),
               [tensor] { return tensor; }) {}

Constant::Constant(Type type, uint64_t hash, std::function<Tensor()> load)
    : recipe_(std::make_shared<Recipe>(Recipe{std::move(type), hash, std::move(load)})) {}

Constant Constant::stored(const Type& type, uint64_t hash, const Bytes& bytes) {
  const Bytes used = bytes.slice(0, type.largest_bytes());
  return {type, hash, [used, type] { return Tensor(type.dtype, fixed(type.shape), used); }};
}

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
  Constant result(types[output], hash, nullptr);
  const bool by_rows = result.type().largest_bytes() > chunk_bytes && op.keeps_rows(input_types);
  *result.recipe_ = {types[output], hash, nullptr, op, inputs, types, output, steps, by_rows};
  if (op.has(kept_whole)) return result;
  if (steps <= most_steps && std::max(bytes, result.type().largest_bytes()) > eager_bytes) return result;
  result = Constant(result.load());
  result.recipe_->type = types[output];
  if (types[output].encoding)
    result.recipe_->hash = mix_hash(result.hash(), hash_bytes(bytes_of(to_string(types[output]))));
  return result;
}

const Type& Constant::type() const { return recipe_->type; }
uint64_t Constant::hash() const { return recipe_->hash; }
Tensor Constant::load() const { return recipe_->load(); }

void Constant::each_rows(int64_t step, bool parallel, const std::function<void(int64_t, const Tensor&)>& visit) const {
  recipe_->each_rows(step, parallel, visit);
}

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

bool Constant::is_derived() const { return recipe_->op.has_value(); }

const Constant* Constant::operand_of(const OpInfo& op) const {
  return recipe_->op && &recipe_->op->info() == &op ? recipe_->inputs.data() : nullptr;
}

const Op* Constant::last_op() const { return recipe_->op ? &*recipe_->op : nullptr; }

bool Constant::same_recipe(const Constant& other) const {
  const Recipe &a = *recipe_, &b = *other.recipe_;
  if (&a == &b) return true;
  if (a.hash != b.hash || a.type != b.type) return false;
  if (!a.op || !b.op) return a.type.largest_bytes() <= eager_bytes && same_bytes(*this, other);
  return a.output == b.output && to_string(*a.op) == to_string(*b.op) &&
         std::ranges::equal(a.inputs, b.inputs, &Constant::same_recipe);
}

bool Constant::operator==(const Constant& other) const {
  return same_recipe(other) || (hash() == other.hash() && type() == other.type() && same_bytes(*this, other));
}

}  // namespace ptec

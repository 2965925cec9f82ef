// Products that are described by naming axes: einsum, tensordot and their kin.
#include <algorithm>
#include <cctype>
#include <utility>

#include "import/call.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/shape.h"

namespace ptec::inline importing {
namespace {

// A tensor with a label for each axis. The axes under an ellipsis count back from -1, so that they line up.
struct Term {
  Value value;
  Ints labels;
};

bool contains(const Ints& labels, int64_t label) { return std::ranges::find(labels, label) != labels.end(); }
int64_t axis_of(const Term& term, int64_t label) { return std::ranges::find(term.labels, label) - term.labels.begin(); }
Ints operator+(Ints a, const Ints& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}
Ints operator-(Ints a, const Ints& b) {
  std::erase_if(a, [&](int64_t label) { return contains(b, label); });
  return a;
}

Shape sizes_of(const Term& term, const Ints& labels) {
  Shape shape;
  for (const int64_t label : labels)
    shape.push_back(contains(term.labels, label) ? term.value.size(axis_of(term, label)) : 1);
  return shape;
}

// With its axes in the order of `labels`. Those that it lacks get size 1.
Value arranged(const Term& term, const Ints& labels) {
  Ints order;
  for (const int64_t label : labels)
    if (contains(term.labels, label)) order.push_back(axis_of(term, label));
  return reshape(permute(term.value, order), sizes_of(term, labels));
}

// Without axes of size 1, which is all that broadcasting takes, and with the diagonal where a label repeats.
Term plain(const Term& term) {
  require(std::ssize(term.labels) == term.value.rank(), "its subscripts do not fit {}", term.value.type());
  Term result{term.value};
  for (const int64_t label : term.labels) {
    Value& x = result.value;
    const int64_t axis = std::ssize(result.labels), first = axis_of(result, label);
    const Size size = x.size(axis);
    if (size == 1)
      x = squeeze(x, axis);
    else if (first == axis)
      result.labels.push_back(label);
    else
      x = take(flatten(move_axis(x, axis, first + 1), first, first + 1), first,
               iota(x.graph(), size) * size_value(x.graph(), size + 1));
  }
  return result;
}

Term summed_except(const Term& term, const Ints& kept) {
  const Ints dropped = term.labels - kept;
  Ints axes;
  for (const int64_t label : dropped) axes.push_back(axis_of(term, label));
  return {sum(term.value, axes, false), term.labels - dropped};
}

Term multiplied(Term a, Term b, const Ints& kept) {
  a = summed_except(a, kept + b.labels);
  b = summed_except(b, kept + a.labels);
  const Ints rows = a.labels - b.labels, columns = b.labels - a.labels, inner = a.labels - kept,
             batch = a.labels - rows - inner, labels = batch + rows + columns;
  if (inner.empty()) return {arranged(a, labels) * arranged(b, labels), labels};
  const auto matrices = [&](const Term& term, const Ints& down, const Ints& across) {
    Shape shape = sizes_of(term, batch);
    shape.insert(shape.end(), {product(sizes_of(term, down)), product(sizes_of(term, across))});
    return reshape(arranged(term, batch + down + across), shape);
  };
  const Value y = matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  return {unflatten(unflatten(y, -2, sizes_of(a, rows)), -1, sizes_of(b, columns)), labels};
}

// `path` lists the pairs to multiply, as opt_einsum does. Without one, it goes from left to right.
Value contract(const Call& c, std::vector<Term> terms, const Ints& output, const Ints& path = {}) {
  require(!terms.empty(), "it has no operands");
  const DType dtype = c.dtype() == DType::boolean ? DType::i64 : c.dtype();
  for (Term& term : terms) term = plain({cast(term.value, dtype), term.labels});
  for (size_t step = 0; terms.size() > 1; step += 2) {
    const bool guided = step + 1 < path.size();
    const int64_t i = guided ? std::min(path[step], path[step + 1]) : 0,
                  j = guided ? std::max(path[step], path[step + 1]) : 1;
    require(i >= 0 && i < j && j < std::ssize(terms), "its path does not fit its operands");
    const Term a = terms[i], b = terms[j];
    for (const int64_t k : {j, i}) terms.erase(terms.begin() + k);
    Ints kept = output;
    for (const Term& term : terms) kept = kept + term.labels;
    terms.insert(guided ? terms.end() : terms.begin(), multiplied(a, b, kept));
  }
  return arranged(summed_except(terms[0], output), output);
}

int64_t count_letters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

Ints parse_labels(std::string_view text, int64_t ellipsis) {
  Ints labels;
  for (const unsigned char letter : text)
    if (std::isalpha(letter))
      labels.push_back(letter);
    else if (letter == '.')
      labels = labels + range(-std::exchange(ellipsis, 0), 0);
  return labels;
}

Value einsum(Call& c) {
  const std::string equation = c.text("equation");
  const size_t arrow = equation.find("->");
  std::string_view rest = std::string_view(equation).substr(0, arrow);
  std::vector<Term> terms;
  Ints all;
  int64_t widest = 0;
  for (const Value x : c.tensors("tensors")) {
    const std::string_view text = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    widest = std::max(widest, x.rank() - count_letters(text));
    terms.push_back({x, parse_labels(text, x.rank() - count_letters(text))});
    all = all + terms.back().labels;
  }
  Ints output = arrow == std::string::npos ? range(-widest, 0) : parse_labels(equation.substr(arrow), widest);
  for (int64_t letter = 'A'; letter <= 'z' && arrow == std::string::npos; ++letter)
    if (std::ranges::count(all, letter) == 1) output.push_back(letter);
  return contract(c, terms, output, c.integers("path"));
}

Value tensordot(Call& c, const Ints& left, const Ints& right) {
  const Value x = c.self(), y = c.tensor("other");
  Term a{x, range(0, x.rank())}, b{y, range(x.rank(), x.rank() + y.rank())};
  require(left.size() == right.size(), "its lists of axes differ in length");
  for (size_t k = 0; k < left.size(); ++k)
    b.labels[normalize_axis(right[k], y.rank())] = normalize_axis(left[k], x.rank());
  return contract(c, {a, b}, (a.labels - b.labels) + (b.labels - a.labels));
}

Value inner(Call& c) {
  const Ints axes = c.self().rank() == 0 || c.tensor("other").rank() == 0 ? Ints{} : Ints{-1};
  return tensordot(c, axes, axes);
}

Value bilinear_form(Call& c) {
  const Value x = c.tensor("input1"), bias = c.optional("bias");
  const Ints batch = range(1 - x.rank(), 0);
  const Value y = contract(
      c, {{x, batch + Ints{'i'}}, {c.tensor("weight"), {'o', 'i', 'j'}}, {c.tensor("input2"), batch + Ints{'j'}}},
      batch + Ints{'o'});
  return bias ? y + bias : y;
}

Value trilinear(Call& c) {
  c.ignore({"unroll_dim"});
  const int64_t rank = c.self().rank() + std::ssize(c.integers("expand1"));
  const auto without = [&](Call::Name name) {
    return c.integers(name).empty() ? range(0, rank) : range(0, rank) - c.axes(name, rank);
  };
  return contract(c,
                  {{c.tensor("i1"), without("expand1")},
                   {c.tensor("i2"), without("expand2")},
                   {c.tensor("i3"), without("expand3")}},
                  without("sumdim"));
}

// Each axis of the result is an axis of the first operand and, within it, one of the second.
Value kron(Call& c) {
  const int64_t rank = c.result().rank();
  Term a{with_rank(c.self(), rank)}, b{with_rank(c.tensor("other"), rank)};
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis) {
    a.labels.push_back(2 * axis);
    b.labels.push_back(2 * axis + 1);
    shape.push_back(a.value.size(axis) * b.value.size(axis));
  }
  return reshape(contract(c, {a, b}, range(0, 2 * rank)), shape);
}

const Importers einsum_importers{
    {"einsum", einsum},
    {"tensordot", [](Call& c) { return tensordot(c, c.integers("dims_self"), c.integers("dims_other")); }},
    {"inner", inner},
    {"bilinear", bilinear_form},
    {"_trilinear", trilinear},
    {"kron", kron},
};

}  // namespace
}  // namespace ptec::inline importing

#include "import/call.h"

#include <algorithm>

#include "ops/create.h"
#include "ops/elementwise.h"

namespace ptec::inline importing {
namespace {

std::map<std::string, Importer, std::less<>>& registry() {
  static std::map<std::string, Importer, std::less<>> rows;
  return rows;
}

const pt2::Ref* tensor_ref(const pt2::Argument* argument) {
  const pt2::Ref* ref = argument ? argument->as<pt2::Ref>() : nullptr;
  return ref && ref->kind == pt2::Ref::Kind::tensor ? ref : nullptr;
}

std::span<const pt2::Argument> items(const pt2::Argument* argument) {
  if (!argument) return {};
  const auto* list = argument->as<pt2::List>();
  return list ? std::span(*list) : std::span(argument, 1);
}

int category(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

}  // namespace

Importers::Importers(std::initializer_list<Importer> rows) {
  for (const Importer& row : rows)
    for (const std::string_view name : split(row.names, ' '))
      if (!registry().emplace((row.traits & Importer::for_complex ? "complex " : "") + std::string(name), row).second)
        throw Bug("{} has two importers", name);
}

const std::map<std::string, Importer, std::less<>>& importers() { return registry(); }

Error training_mode_error() {
  return Error("the model was exported in training mode").help("call model.eval() before torch.export.export");
}

Call::Call(Scope& scope, const pt2::Node& node) : scope(scope), node(node), read_(node.inputs.size()) {
  for (const pt2::Argument& output : node.outputs)
    for (const pt2::Argument& item : items(&output))
      if (const pt2::Ref* ref = tensor_ref(&item))
        results_.push_back(ref->name);
      else if (item.as<pt2::None>() && node.outputs.size() > 1)
        results_.emplace_back();
}

const pt2::Argument* Call::find(Name name) const {
  for (const auto& [key, argument] : node.inputs)
    if (key == name) return argument.as<pt2::None>() ? nullptr : &argument;
  return nullptr;
}

const pt2::Argument* Call::raw(Name name) {
  for (size_t k = 0; k < read_.size(); ++k)
    if (node.inputs[k].first == name) read_[k] = true;
  return find(name);
}

const pt2::Argument& Call::need(Name name) {
  require(has(name), "its argument {} is missing", name);
  return *find(name);
}

bool Call::has(Name name) { return raw(name) != nullptr; }
void Call::ignore(std::initializer_list<Name> names) {
  for (const Name name : names) raw(name);
}

Call::Name Call::first() const {
  require(!node.inputs.empty(), "it has no arguments");
  return node.inputs[0].first;
}

bool Call::is_tensor(Name name) const { return tensor_ref(find(name)) != nullptr; }
bool Call::is_literal(Name name) const {
  return find(name) && (find(name)->as<bool>() || find(name)->as<int64_t>() || find(name)->as<double>());
}
bool Call::is_complex(Name name) const {
  return std::ranges::any_of(items(find(name)), [&](const pt2::Argument& item) {
    const pt2::Ref* ref = tensor_ref(&item);
    return ref ? scope.meta(ref->name).dtype >= DType::c64 : item.as<pt2::Complex>() != nullptr;
  });
}

Value Call::tensor_of(const pt2::Argument& argument) {
  if (stand_in_ && &argument == &node.inputs[0].second) return stand_in_;
  const auto [real, imaginary] = scope.parts(argument);
  if (imaginary && part_ == Part::neither)
    throw Error("it is not supported on complex tensors").help("apply it to the real and imaginary parts");
  if (part_ != Part::imaginary) return real;
  // Positions and masks apply to both parts alike.
  return imaginary                                          ? imaginary
         : is_float(real.dtype()) || !tensor_ref(&argument) ? full(graph(), real.type(), 0)
                                                            : real;
}

Value Call::tensor(Name name) { return tensor_of(need(name)); }
Value Call::tensor(Name name, DType dtype) { return cast(tensor(name), dtype); }
Value Call::tensor(Name name, DType dtype, double otherwise) {
  return has(name) ? tensor(name, dtype) : scalar(graph(), dtype, otherwise);
}
Value Call::optional(Name name) { return has(name) ? tensor(name) : Value(); }
Parts Call::parts(Name name) { return scope.parts(need(name)); }

Values Call::tensors(Name name) {
  Values values = optionals(name);
  require(std::ranges::all_of(values, [](Value x) { return bool(x); }), "its argument {} holds a None", name);
  return values;
}

Values Call::optionals(Name name) {
  Values values;
  for (const pt2::Argument& item : items(raw(name))) values.push_back(item.as<pt2::None>() ? Value() : tensor_of(item));
  return values;
}

Size Call::size_of(const pt2::Argument& argument) const {
  if (const auto* integer = argument.as<int64_t>()) return *integer;
  if (const auto* flag = argument.as<bool>()) return *flag;
  const auto* ref = argument.as<pt2::Ref>();
  require(ref && ref->kind == pt2::Ref::Kind::sym_int, "it has something else where an integer belongs");
  return scope.state.symbols.size(scope.expression(ref->name));
}

double Call::real_of(const pt2::Argument& argument) const {
  if (const auto* real = argument.as<double>()) return *real;
  const auto* ref = argument.as<pt2::Ref>();
  if (ref && !tensor_ref(&argument)) return scope.state.symbols.number(scope.expression(ref->name));
  return static_cast<double>(size_of(argument).value());
}

Size Call::size(Name name, const std::optional<Size>& otherwise) {
  return otherwise && !has(name) ? *otherwise : size_of(need(name));
}
int64_t Call::integer(Name name, std::optional<int64_t> otherwise) {
  return otherwise && !has(name) ? *otherwise : size(name).value();
}
double Call::real(Name name, std::optional<double> otherwise) {
  return otherwise && !has(name) ? *otherwise : real_of(need(name));
}
bool Call::flag(Name name, std::optional<bool> otherwise) { return real(name, otherwise) != 0; }

std::string Call::text(Name name, Name otherwise) {
  if (!has(name)) return std::string(otherwise);
  const auto* text = need(name).as<std::string>();
  require(text != nullptr, "its argument {} is not text", name);
  return *text;
}

int64_t Call::axis(Name name, int64_t rank, std::optional<int64_t> otherwise) {
  return normalize_axis(integer(name, otherwise), std::max<int64_t>(rank, 1));
}

Shape Call::sizes(Name name) {
  Shape shape;
  for (const pt2::Argument& item : items(raw(name))) shape.push_back(size_of(item));
  return shape;
}

std::vector<double> Call::reals(Name name) {
  std::vector<double> numbers;
  for (const pt2::Argument& item : items(raw(name))) numbers.push_back(real_of(item));
  return numbers;
}

Ints Call::integers(Name name, int64_t count, int64_t otherwise) {
  Ints numbers = integers(name);
  if (numbers.size() <= 1) numbers.assign(count, numbers.empty() ? otherwise : int64_t{numbers[0]});
  require(std::ssize(numbers) == count, "its argument {} must have {}", name, counted(count, "number"));
  return numbers;
}

Ints Call::axes(Name name, int64_t rank) {
  Ints axes = integers(name);
  if (axes.empty() || rank == 0) return range(0, rank);
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  return axes;
}

Type Call::result(size_t k) const {
  require(k < results_.size(), "the export records too few results for it");
  return scope.type(results_[k]);
}

DType Call::common_dtype(std::initializer_list<Name> names) {
  std::optional<DType> tiers[3];  // Tensors with axes, rank-0 tensors, and numbers.
  for (const Name name : names) {
    if (!has(name)) continue;
    const Value x = parts(name).real;
    const DType dtype = !is_tensor(name) && x.dtype() == DType::f64 ? DType::f32 : x.dtype();
    std::optional<DType>& tier = tiers[!is_tensor(name) ? 2 : x.rank() == 0 ? 1 : 0];
    tier = promote(tier.value_or(dtype), dtype);
  }
  std::optional<DType> common;
  for (const std::optional<DType>& tier : tiers)
    if (tier && (!common || category(*tier) > category(*common))) common = tier;
  require(common.has_value(), "its operands are missing");
  return *common;
}

Size Call::data_size(int64_t most, size_t result, int64_t axis) {
  require(result < results_.size(), "the export records too few results for it");
  const std::vector<pt2::Expr>& sizes = scope.meta(results_[result]).sizes;
  return scope.state.symbols.define(&sizes[normalize_axis(axis, std::ssize(sizes))], most);
}

}  // namespace ptec::inline importing

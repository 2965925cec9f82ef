// What the importer of an ATen op works with.
#pragma once

#include <optional>

#include "import/scope.h"

namespace ptec::inline importing {

// One call in the export. Arguments are found by their names in the op's schema. One that is left at its default is
// absent, so each reader takes the default. Import fails if an argument goes unread.
class Call {
 public:
  using Name = std::string_view;
  Call(Scope& scope, const pt2::Node& node);

  // Such as "add" and "Tensor" for aten.add_.Tensor.
  Name name() const { return name_; }
  Name overload() const { return overload_; }
  Graph& graph() const { return scope.graph; }

  // Whether it is there, and not None.
  bool has(Name name);
  // The first argument, whatever it is called.
  Value self() { return tensor(first()); }
  Name first() const;
  // A number becomes a rank-0 bool, i64 or f64. Refuses a complex tensor, unless the op is `linear`.
  Value tensor(Name name);
  Value tensor(Name name, DType dtype);
  Value tensor(Name name, DType dtype, double otherwise);
  // Null if it is absent.
  Value optional(Name name);
  Values tensors(Name name);
  // A None in the list is null.
  Values optionals(Name name);
  // The imaginary part is null if the tensor is real.
  Parts parts(Name name);
  bool is_tensor(Name name) const;
  bool is_complex(Name name) const;
  // Whether it is a number that the export fixed.
  bool is_literal(Name name) const;

  int64_t integer(Name name, std::optional<int64_t> otherwise = {});
  Size size(Name name, const std::optional<Size>& otherwise = {});
  double real(Name name, std::optional<double> otherwise = {});
  bool flag(Name name, std::optional<bool> otherwise = {});
  std::string text(Name name, Name otherwise = {});
  // In [0, rank). As in PyTorch, a rank-0 tensor has an axis 0.
  int64_t axis(Name name, int64_t rank, std::optional<int64_t> otherwise = {});
  // Lists are empty if absent, and a single number counts as a list.
  Shape sizes(Name name);
  Ints integers(Name name) { return fixed(sizes(name)); }
  std::vector<double> reals(Name name);
  // `count` numbers, from as many, or one, or the default.
  Ints integers(Name name, int64_t count, int64_t otherwise);
  // Ascending axes. All of them if the list is absent or empty.
  Ints axes(Name name, int64_t rank);
  // For arguments that cannot change the result, or that the recorded result already reflects.
  void ignore(std::initializer_list<Name> names);
  // The argument as the file has it. Null if absent or None.
  const pt2::Argument* raw(Name name);

  // The tensors that the call gives, as the export recorded them. Importers' results are cast to these dtypes.
  const std::vector<std::string>& result_names() const { return results_; }
  Type result(size_t k = 0) const;
  DType dtype() const { return result().dtype; }
  // The dtype in which PyTorch would do float arithmetic for this result: f32, or f64 for f64.
  DType math_dtype() const { return dtype() == DType::f64 ? DType::f64 : DType::f32; }
  // PyTorch's promotion of these arguments, in which numbers and rank-0 tensors count for less.
  DType common_dtype(std::initializer_list<Name> names);
  // The symbol for a size that depends on data and is at most `most`: that of an axis of a result, or a new one.
  Size data_size(int64_t most, size_t result, int64_t axis);
  Size data_size(int64_t most) { return scope.state.symbols.define(nullptr, most); }

  Scope& scope;
  const pt2::Node& node;

 private:
  friend class NodeImporter;
  const pt2::Argument* find(Name name) const;
  const pt2::Argument& need(Name name);
  Value tensor_of(const pt2::Argument& argument);
  Size size_of(const pt2::Argument& argument) const;
  double real_of(const pt2::Argument& argument) const;

  Name name_, overload_;
  std::vector<std::string> results_;
  std::vector<bool> read_;
  Value stand_in_;  // For the first argument, when a view is made again.
  enum class Part : uint8_t { neither, real, imaginary } part_ = Part::neither;
};

// A row of a table of importers. `names` are separated by spaces: "add" is every overload of aten.add, "max.dim" is
// one, and other namespaces are spelled out. The in-place, out= and view_copy forms come with them.
struct Importer {
  enum Trait : uint8_t {
    view = 1,          // The result aliases the first argument.
    view_or_copy = 2,  // It does if the recorded strides say so.
    linear = 4,        // A complex result is the op on the real parts and the op on the imaginary parts.
    for_complex = 8,   // This row is for calls with a complex argument or result. Each of those is two values.
    entangles = 16,    // The result aliases the first argument, but not element by element.
    refused = 32,      // The row is there only to say why not.
  };
  Importer(const char* names, Value (*one)(Call&), unsigned traits = 0) : names(names), one(one), traits(traits) {}
  Importer(const char* names, Values (*many)(Call&), unsigned traits = 0) : names(names), many(many), traits(traits) {}
  Values operator()(Call& call) const { return one ? Values{one(call)} : many(call); }

  std::string_view names;
  Value (*one)(Call&) = nullptr;
  Values (*many)(Call&) = nullptr;  // A result that only training would use may be null, or left off the end.
  unsigned traits;
};

// Define one at namespace scope to register its rows.
struct Importers {
  Importers(std::initializer_list<Importer> rows);
};
// By name, with "complex " before those for_complex.
const std::map<std::string, Importer, std::less<>>& importers();

// The refusal of a layer that behaves as in training.
Error training_mode_error();

}  // namespace ptec::inline importing

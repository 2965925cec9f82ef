// An op is a plain struct of attributes, with
//   static const OpInfo info;                  defined by define_op<T>("name")
//   void fields(Fields&);                      its attributes, if it has any
//   Type or Types infer(const Types&) const;   the shape rule, which refuses bad inputs
//   Tensor or Tensors run(const Frame&) const; the reference kernel
//   Value or Values decompose(const Values&) const;   optional: the same in simpler ops, or nothing if it cannot be
//   bool keeps_rows(const Types&) const;       optional: lets a weight be worked out a few rows at a time
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "ir/tensor.h"
#include "ir/type.h"

namespace ptec {

class Constant;
class Graph;
class Value;
using Values = std::vector<Value>;
using Body = std::shared_ptr<Graph>;

// Visits an op's attributes by name. Printing, parsing and comparing ops all go through it.
class Fields {
 public:
  virtual ~Fields() = default;
  virtual void operator()(const char*, bool&) {}
  virtual void operator()(const char*, int64_t&) {}
  virtual void operator()(const char*, double&) {}
  virtual void operator()(const char*, std::string&) {}
  virtual void operator()(const char*, DType&) {}
  virtual void operator()(const char*, Size&) {}
  virtual void operator()(const char*, Ints&) {}
  virtual void operator()(const char*, Shape&) {}
  virtual void operator()(const char*, Type&) {}
  virtual void operator()(const char*, Constant&) {}
  virtual void operator()(const char*, Body&) {}
  // An enum whose last member is `last`, and which has a to_string().
  template <class Enum>
  void choice(const char* name, Enum& value, Enum last) {
    int index = static_cast<int>(value);
    pick(name, index, static_cast<int>(last) + 1,
         [](int k) { return std::string_view(to_string(static_cast<Enum>(k))); });
    if (index != static_cast<int>(value)) value = static_cast<Enum>(index);
  }

 private:
  virtual void pick(const char*, int& /*index*/, int /*count*/, std::string_view (* /*label*/)(int)) {}
};

// What lasts through one call of a model, and in the case of state, from one call to the next.
struct Session {
  Bindings sizes;
  std::map<std::string, Tensor> state;
  uint64_t seed = 0;
  // Runs the body of a loop, branch or partition. The engine puts its own runner here.
  std::function<Tensors(const Graph&, const Tensors&)> run_body;
};

// What a reference kernel works on. It may return an input, but not change one.
struct Frame {
  const Tensors& in;
  const Types& out;
  Session& session;
  Types in_types = {};  // Set if an input has an encoding.

  int64_t operator()(const Size& size) const { return size.evaluate(session.sizes); }
  Ints sizes(int output = 0) const { return evaluate(out[output].shape, session.sizes); }
  Tensor allocate(int output = 0) const { return {out[output].dtype, sizes(output)}; }
};

enum Trait : uint8_t {
  moves_data = 1,   // It does no arithmetic.
  elementwise = 2,  // Each result depends on the same position of its broadcast inputs alone.
  opaque = 4,       // Its result is not a function of its inputs that we know: never folded or merged.
  ordered = 8,      // It has an effect: never removed, and nothing moves across it.
  kept_whole = 16,  // Backends look for it, so it is not split, nor its constant worked out, before they have.
};

struct OpInfo {
  std::string_view name;
  unsigned traits;
  std::shared_ptr<void> (*make)(const void* original);  // A copy, or the default op from null.
  void (*fields)(void* op, Fields&);
  Types (*infer)(const void* op, const Types&);
  Tensors (*run)(const void* op, const Frame&);
  bool (*keeps_rows)(const void* op, const Types&);
  Values (*decompose)(const void* op, const Values&);  // Null if it has no decomposition.
};

// Any op. Immutable, and cheap to copy.
class Op {
 public:
  template <class T, class = decltype(T::info)>
  Op(const T& op) : Op(T::info, &op) {}
  Op(const OpInfo& info, const void* original) : info_(&info), attributes_(info.make(original)) {}

  const OpInfo& info() const { return *info_; }
  template <class T>
  const T* as() const {
    return info_ == &T::info ? static_cast<const T*>(attributes_.get()) : nullptr;
  }
  bool has(unsigned traits) const { return (info_->traits & traits) != 0; }
  // Only the maker of an op may change it through `visitor`.
  void fields(Fields& visitor) const { info_->fields(attributes_.get(), visitor); }
  Types infer(const Types& in) const { return info_->infer(attributes_.get(), in); }
  Tensors run(const Frame& frame) const { return info_->run(attributes_.get(), frame); }
  // Adds the pieces to the inputs' graph. Empty if the op, as it is used here, has none.
  Values decompose(const Values& in) const;
  // Whether any run of positions on the result's first axis comes from the same run of the inputs alone.
  bool keeps_rows(const Types& in) const {
    return info_->keeps_rows ? info_->keeps_rows(attributes_.get(), in) : has(elementwise);
  }
  // The graphs among its attributes.
  std::vector<Body> bodies() const;
  // Whether no attribute is a size that varies.
  bool is_static() const;

 private:
  const OpInfo* info_;
  std::shared_ptr<void> attributes_;
};

// Every op, by name.
std::map<std::string_view, const OpInfo*>& op_registry();

}  // namespace ptec

// The messages to and from a worker. Both ends are one program, so numbers travel as they lie.
#pragma once

#include <type_traits>

#include "backends/qnn/compiler.h"

namespace ptec::qnn::wire {

// The worker is sent its options, and answers with a Greeting. Then each message is a request and its fields. A reason
// is empty if all went well; after a step of a context fails, the others do nothing, and the next answer has the
// reason.
enum class Request : uint8_t {
  validate,  // Tensors, the data of each (empty for zeros), a node -> reason
  budget,    // Seconds and bytes, for all that follows
  context,   // Whether its graphs share weights
  graph,     // Name
  tensor,    // Tensor, which takes the graph's next place. A constant's data follows as a message of its own.
  node,      // Node
  finalize,  // -> reason, Estimate
  binary,    // The partition's number -> reason, and the payload as a message of its own
  load,      // A graph's name, and its binary as a message of its own -> reason, its inputs and outputs
  execute,   // Which of the loaded, how many inputs, and a message for each -> reason, and a message for each output
};

struct Greeting {
  std::string version;
  std::string refusal, remedy;  // The parts of an Error, if the library cannot be used.
  std::vector<std::string> notes;
  void throw_if_refused() const {
    if (refusal.empty()) return;
    Error error("{}", refusal);
    error.notes = notes;
    error.remedy = remedy;
    throw Error(std::move(error));
  }
};

// Lists the fields of each struct once, for both directions.
template <class Stream, class T>
void fields(Stream& stream, T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Greeting>)
    stream(value.version, value.refusal, value.remedy, value.notes);
  else if constexpr (std::is_same_v<Plain, Compiler::Options>)
    stream(value.libraries, value.soc, value.fp16, value.optimization, value.any_version, value.share_weights);
  else if constexpr (std::is_same_v<Plain, Soc>)
    stream(value.name, value.id, value.arch, value.vtcm_mb, value.fp16, value.estimates);
  else if constexpr (std::is_same_v<Plain, Quantization>)
    stream(value.scales, value.offsets, value.axis, value.bits, value.multipliers);
  else if constexpr (std::is_same_v<Plain, Tensor>)
    stream(value.name, value.kind, value.type, value.sizes, value.quantization);
  else if constexpr (std::is_same_v<Plain, Parameter::List>)
    stream(value.sizes, value.values, value.type);
  else if constexpr (std::is_same_v<Plain, Parameter>)
    stream(value.name, value.value);
  else if constexpr (std::is_same_v<Plain, Node>)
    stream(value.type, value.inputs, value.outputs, value.parameters);
  else
    stream(value.cycles, value.unmodelled_ops, value.read_bytes, value.written_bytes, value.spilled_bytes);
}

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class Writer {
 public:
  explicit Writer(std::string& text) : text_(text) {}
  template <class... Ts>
  void operator()(const Ts&... values) {
    (put(values), ...);
  }

 private:
  std::string& text_;

  template <class T>
  void put(const T& value) {
    if constexpr (Number<T>) {
      text_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (requires { value.index(); }) {
      put(value.index());
      std::visit([this](const auto& held) { this->put(held); }, value);
    } else if constexpr (requires { value.size(); }) {
      put(value.size());
      if constexpr (Number<typename T::value_type>)
        text_.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
      else
        for (const auto& item : value) put(item);
    } else {
      fields(*this, value);
    }
  }
};

template <class... Ts>
std::string message(const Ts&... values) {
  std::string text;
  Writer{text}(values...);
  return text;
}

class Reader {
 public:
  explicit Reader(Bytes bytes) : bytes_(std::move(bytes)) {}
  template <class... Ts>
  void operator()(Ts&... values) {
    (get(values), ...);
  }
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

 private:
  template <class... Ts>
  void get(std::variant<Ts...>& value) {
    auto index = next<size_t>();
    ((index-- == 0 ? get(value.template emplace<Ts>()) : void()), ...);
  }
  template <class T>
  void get(T& value) {
    if constexpr (Number<T>) {
      value = bytes_.read<T>(at_);
      at_ += sizeof value;
    } else if constexpr (requires { value.size(); }) {
      value.resize(next<size_t>());
      for (auto& item : value) get(item);
    } else {
      fields(*this, value);
    }
  }

  Bytes bytes_;
  size_t at_ = 0;
};

}  // namespace ptec::qnn::wire

// For the files that define ops.
#pragma once

#include "ir/graph.h"

namespace ptec {

// Refuses other than `least` to `most` inputs, of which the first `alike` have one dtype.
void expect_inputs(const Types& in, size_t least, size_t most, size_t alike = 0);
void expect_float(const Type& type);
// Refuses an axis attribute outside [0, rank).
void expect_axis(const Type& type, int64_t axis);

template <class T>
std::vector<T> as_list(std::vector<T> items) {
  return items;
}
template <class T>
std::vector<T> as_list(T item) {
  return {std::move(item)};
}

template <class T>
OpInfo define_op(std::string_view name, unsigned traits = 0) {
  OpInfo info{
      .name = name,
      .traits = traits,
      .make = [](const void* op) -> std::shared_ptr<void> {
        void* made = op ? new T(*static_cast<const T*>(op)) : new T{};
        return {made, +[](void* old) { delete static_cast<T*>(old); }};
      },
      .fields =
          []([[maybe_unused]] void* op, [[maybe_unused]] Fields& visitor) {
            if constexpr (requires { &T::fields; }) static_cast<T*>(op)->fields(visitor);
          },
      .infer = [](const void* op, const Types& in) { return as_list(static_cast<const T*>(op)->infer(in)); },
      .run = [](const void* op, const Frame& frame) { return as_list(static_cast<const T*>(op)->run(frame)); },
  };
  if constexpr (requires { &T::decompose; })
    info.decompose = [](const void* op, const Values& in) {
      const Values pieces = as_list(static_cast<const T*>(op)->decompose(in));
      return pieces.empty() || !pieces[0] ? Values{} : pieces;
    };
  if constexpr (requires { &T::keeps_rows; })
    info.keeps_rows = [](const void* op, const Types& in) { return static_cast<const T*>(op)->keeps_rows(in); };
  op_registry().emplace(name, &T::info);
  return info;
}

}  // namespace ptec

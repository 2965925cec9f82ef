// Python's pickle format as inert data: calls are recorded, never made.
#pragma once

#include <deque>
#include <vector>

#include "base/bytes.h"

namespace ptec::pickle {

// Values may be shared and may contain themselves, so whoever walks them must bound the walk.
struct Value {
  enum class Kind : uint8_t { none, integer, string, global, tuple, list, dict, call, persistent_id, opaque };
  Kind kind = Kind::none;
  int64_t integer = 0;                                       // True and False are 1 and 0.
  std::string_view text;                                     // A string, or a global's name.
  std::string_view module;                                   // Of a global.
  std::vector<const Value*> items;                           // Of a tuple or list, or appended to an object.
  std::vector<std::pair<const Value*, const Value*>> pairs;  // Of a dict, or set in an object such as an OrderedDict.
  const Value* callee = nullptr;                             // Of a call: the function or class.
  const Value* arguments = nullptr;                          // A call's tuple, or what a persistent id is.
  const Value* state = nullptr;                              // An object's attributes, if it has any.

  // The value among `pairs` with this key, or null.
  const Value* find(std::string_view key) const;
  const Value* find(int64_t key) const;
};

class Pickle {
 public:
  // Reads protocols 2 to 5.
  explicit Pickle(Bytes bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Value& root() const { return *root_; }

 private:
  Bytes bytes_;
  std::deque<Value> values_;  // Owns them all side by side, so neither depth nor cycles trouble destruction.
  const Value* root_;
};

}  // namespace ptec::pickle

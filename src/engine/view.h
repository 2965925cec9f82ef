#pragma once

#include "engine/step.h"

namespace ptec::inline engine {

// A value as part of another's memory, so that the permutes and slices between them cost nothing. Strides count
// elements.
struct View {
  // Of the value's own memory.
  static View of(Value x);
  // Looks through the ops that made `x`.
  static View behind(Value x);
  // With the planner's shared sizes.
  View shared(Planner& planner) const;

  Value base;
  Size offset;
  Shape sizes, strides;
};

// A value as dense runs of its last axes, one for each position on the leading axes of a shape that it broadcasts to.
class BroadcastRuns {
 public:
  // With the sizes of one call.
  struct Sized {
    template <class T = float>
    const T* at(int64_t run) const {
      const std::byte* place = first;
      for (int axis = 0; axis < rank; run /= sizes[axis++]) place += run % sizes[axis] * strides[axis];
      return reinterpret_cast<const T*>(place);
    }
    const std::byte* first;
    int rank;
    int64_t sizes[max_axes], strides[max_axes];  // Innermost first, and in bytes.
  };

  BroadcastRuns(Value x, const Shape& whole, int64_t leading, Planner& planner);
  Sized operator()(const Call& call) const;

 private:
  int slot_;
  Size offset_;
  std::vector<std::pair<Size, Size>> axes_;
};

}  // namespace ptec::inline engine

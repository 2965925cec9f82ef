#pragma once

#include <cstdint>

namespace ptec {

bool stdout_is_terminal();
bool stderr_is_terminal();
uint64_t peak_resident_bytes();

// Lets a host, such as Python, stop long work without our touching its signals. While one of these lives,
// allow_interrupt() on the same thread calls `check` some twenty times a second, which throws to stop the work.
class Interruptible {
 public:
  explicit Interruptible(void (*check)());
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  void (*outer_)();
};
// Cheap enough for any loop over nodes. `now` is for the last moment before something that cannot be undone.
void allow_interrupt(bool now = false);

}  // namespace ptec

#include "base/process.h"

#include <unistd.h>

#include <csignal>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace ptec {

void prepare_process() {
  // Past a limit on file size, a write then fails with a message instead of killing us.
  std::signal(SIGXFSZ, SIG_IGN);
#ifdef __GLIBC__
  // Weights pass through buffers of a few megabytes. Reusing them saves a page fault for every 4 kB.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 32 << 20);
  mallopt(M_ARENA_MAX, 1);
#endif
}

bool stderr_is_terminal() { return isatty(STDERR_FILENO) == 1; }

}  // namespace ptec

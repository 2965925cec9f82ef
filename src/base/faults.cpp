#include "base/faults.h"

#include <atomic>
#include <cerrno>
#include <exception>
#include <thread>

#include "base/file.h"
#include "base/input_files.h"
#include "base/os/os.h"

namespace ptec {
namespace {

void (*tell_no_memory)() = nullptr;
void (*tell_error)(const Error&) = nullptr;
std::terminate_handler earlier_terminate = nullptr;

// Several threads may fault at once. The first one speaks, and ends the process.
void take_the_last_word() {
  static std::atomic_flag taken;
  thread_local bool mine = false;
  while (!mine && taken.test_and_set()) std::this_thread::sleep_for(std::chrono::seconds(1));
  mine = true;
  remove_unfinished_files();
}

void on_terminate() {
  // With no room for the exception itself, there is none.
  bool no_memory = errno == ENOMEM;
  remove_unfinished_files();
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    no_memory = true;
  } catch (...) {
    no_memory = false;
  }
  if (!no_memory) return earlier_terminate();
  take_the_last_word();
  tell_no_memory();
  os::exit_now(1);
}

// A fault on a mapped page comes from our own reading, never from inside the allocator, so it is safe to speak. Bytes
// that change after they were checked can lead anywhere, which is why a bad address counts too.
void refuse_if_a_file_failed(os::Fatal fault) {
  try {
    require_mapped_files_unchanged();
    if (fault == os::Fatal::unreadable_page)
      throw Error("a file that was in use can no longer be read").help("check its disk, and that nothing writes to it");
  } catch (const Error& error) {
    take_the_last_word();
    tell_error(error);
    os::exit_now(1);
  }
}

void on_fatal_end(os::Fatal cause) {
  if (cause == os::Fatal::bad_address || cause == os::Fatal::unreadable_page) refuse_if_a_file_failed(cause);
  remove_unfinished_files();
}

}  // namespace

void refuse_when_out_of_memory(void (*tell)()) {
  tell_no_memory = tell;
  earlier_terminate = std::set_terminate(on_terminate);
}

void refuse_on_faults(void (*tell)(const Error&)) {
  tell_error = tell;
  watch_mapped_files();
  os::before_fatal_end(on_fatal_end);
}

}  // namespace ptec

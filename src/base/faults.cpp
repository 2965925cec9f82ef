#include "base/faults.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <exception>

#include "base/file.h"
#include "base/input_files.h"

namespace ptec {
namespace {

void (*tell_no_memory)() = nullptr;
void (*tell_error)(const Error&) = nullptr;
std::terminate_handler earlier_terminate = nullptr;
struct sigaction earlier_actions[NSIG];

// Several threads may fault at once. The first one speaks, and ends the process.
void take_the_last_word() {
  static std::atomic_flag taken;
  thread_local bool mine = false;
  while (!mine && taken.test_and_set()) pause();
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
  _exit(1);
}

// A fault on a mapped page comes from our own reading, never from inside the allocator, so it is safe to speak. Bytes
// that change after they were checked can lead anywhere, which is why SIGSEGV counts too.
void refuse_if_a_file_failed(int number, const siginfo_t& about) {
  try {
    require_mapped_files_unchanged();
    if (number == SIGBUS && about.si_code == BUS_ADRERR)
      throw Error("a file that was in use can no longer be read").help("check its disk, and that nothing writes to it");
  } catch (const Error& error) {
    take_the_last_word();
    tell_error(error);
    _exit(1);
  }
}

void on_signal(int number, siginfo_t* about, void*) {
  const bool fault = (number == SIGBUS || number == SIGSEGV) && about->si_code > 0;
  if (fault) refuse_if_a_file_failed(number, *about);
  remove_unfinished_files();
  // The process ends as it would have without us. A fault comes again by itself.
  sigaction(number, &earlier_actions[number], nullptr);
  if (!fault) raise(number);
}

}  // namespace

void refuse_when_out_of_memory(void (*tell)()) {
  tell_no_memory = tell;
  earlier_terminate = std::set_terminate(on_terminate);
}

void refuse_on_faults(void (*tell)(const Error&)) {
  tell_error = tell;
  watch_mapped_files();
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int number : {SIGBUS, SIGSEGV, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU}) {
    sigaction(number, nullptr, &earlier_actions[number]);
    // As under nohup.
    if (earlier_actions[number].sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

}  // namespace ptec

#include <csignal>

#include "base/os/posix/posix.h"

namespace ptec::os {
namespace {

void (*fatal_handler)(Fatal) = nullptr;
struct sigaction earlier_actions[NSIG];

Fatal kind_of(int number, const siginfo_t& about) {
  if (number == SIGABRT) return Fatal::crash;
  if (number != SIGBUS && number != SIGSEGV) return Fatal::signal;
  if (const bool was_sent = about.si_code <= 0 || about.si_code == SI_USER; was_sent) return Fatal::crash;
  return number == SIGBUS && about.si_code == BUS_ADRERR ? Fatal::unreadable_page : Fatal::bad_address;
}

void on_signal(int number, siginfo_t* about, void*) {
  const Fatal kind = kind_of(number, *about);
  fatal_handler(kind);
  sigaction(number, &earlier_actions[number], nullptr);
  // A fault comes again by itself.
  if (kind == Fatal::signal || kind == Fatal::crash) raise(number);
}

}  // namespace

void before_fatal_end(void (*handler)(Fatal)) {
  if (std::exchange(fatal_handler, handler)) return;
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int number : {SIGBUS, SIGSEGV, SIGABRT, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU}) {
    sigaction(number, nullptr, &earlier_actions[number]);
    // As under nohup.
    if (earlier_actions[number].sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

}  // namespace ptec::os

#include "base/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>
#include <utility>

#include "base/pages.h"
#include "base/process.h"

namespace ptec {
namespace {

constexpr int child_socket = 3;
// Exit statuses that mean nothing else.
constexpr int out_of_memory = 112, over_time_budget = 113, over_memory_budget = 114;
constexpr int watch_period_ms = 100;
// A worker that waits, and so uses no CPU, may take this many times its budget.
constexpr double stall_allowance = 20;
// With less than this left, a failure may be for want of memory.
constexpr size_t least_spare_bytes = 128 << 20;

struct Usage {
  static Usage so_far() {
    rusage used{};
    getrusage(RUSAGE_SELF, &used);
    const auto seconds = [](timeval t) {
      return static_cast<double>(t.tv_sec) + static_cast<double>(t.tv_usec) * 1e-6;
    };
    return {seconds(used.ru_utime) + seconds(used.ru_stime), static_cast<uint64_t>(used.ru_maxrss) << 10};
  }
  double cpu_seconds;
  uint64_t peak_bytes;
};

// The child's. Periods are counted rather than timed, so that time for which it is suspended does not count.
class Watchdog {
 public:
  void set(const Budget& budget) {
    const std::scoped_lock lock(mutex_);
    budget_ = budget;
    start_ = Usage::so_far();
    periods_ = 0;
  }
  void after_period() {
    const std::scoped_lock lock(mutex_);
    const Usage now = Usage::so_far();
    const double waited = static_cast<double>(++periods_) * watch_period_ms / 1000;
    if (budget_.cpu_seconds > 0 &&
        std::max(now.cpu_seconds - start_.cpu_seconds, waited / stall_allowance) > budget_.cpu_seconds)
      _exit(over_time_budget);
    if (budget_.bytes > 0 && now.peak_bytes - start_.peak_bytes > budget_.bytes) _exit(over_memory_budget);
  }

 private:
  std::mutex mutex_;
  Budget budget_;
  Usage start_{};
  int64_t periods_ = 0;
} watchdog;

// Safe in a signal handler.
bool has_spare_memory() {
  void* spare = mmap(nullptr, least_spare_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return spare != MAP_FAILED && munmap(spare, least_spare_bytes) == 0;
}

void on_crash(int number) {
  if (!has_spare_memory()) _exit(out_of_memory);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void keep_only(int socket) {
  // Our own standard streams may be closed, in which case the socket has one of their numbers.
  dup2(socket, child_socket);
  const int nowhere = open("/dev/null", O_RDWR);
  for (int stream = 0; stream < child_socket; ++stream)
    if (dup2(nowhere, stream) < 0) close(stream);
  closefrom(child_socket + 1);
}

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  // A terminal sends these to both of us. They are the parent's to act on, and must not look like a crash.
  for (const int number : {SIGINT, SIGQUIT, SIGHUP}) std::signal(number, SIG_IGN);
  for (const int number : {SIGSEGV, SIGABRT}) std::signal(number, on_crash);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

// PR_SET_PDEATHSIG would fire when the thread that forked ends. The parent's id is for when another fork of it still
// holds the socket open.
[[noreturn]] void end_with(pid_t parent) {
  pollfd hangup{.fd = child_socket};
  while (getppid() == parent && poll(&hangup, 1, watch_period_ms) <= 0) watchdog.after_period();
  _exit(0);
}

[[noreturn]] void run_child(int socket, pid_t parent, const std::function<void(Channel&)>& serve) {
  keep_only(socket);
  reset_signals();
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);  // The limit does not bind a core that is piped to a program.
  // Handlers run last to first, so a call to exit() gets no further than this one.
  on_exit([](int status, void*) { _exit(status); }, nullptr);
  std::set_new_handler([] { _exit(out_of_memory); });
  // Never destroyed: the parent must not see it close before our exit status is settled.
  Channel channel(child_socket);
  try {
    std::thread(end_with, parent).detach();
  } catch (...) {
    _exit(out_of_memory);
  }
  try {
    serve(channel);
  } catch (const std::bad_alloc&) {
    _exit(out_of_memory);
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

[[noreturn]] void cannot_start(int cause) { throw Error("cannot start a worker process: {}", std::strerror(cause)); }

// Takes the descriptor over.
SharedMemory map_shared(int descriptor, size_t size) {
  void* start = descriptor < 0 ? MAP_FAILED
                               : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor, 0);
  if (start == MAP_FAILED) {
    close(descriptor);
    throw std::bad_alloc();
  }
  auto* bytes = static_cast<std::byte*>(start);
  return {{bytes, [=](std::byte* mapped) { munmap(mapped, size), close(descriptor); }}, {bytes, size}, descriptor};
}

// A message of one byte, with room for a descriptor.
struct Envelope {
  std::byte payload{};
  iovec part{&payload, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace

SharedMemory SharedMemory::make(size_t size) {
  int descriptor = memfd_create("ptec", MFD_CLOEXEC);
  // Reserved now, since a page that is missing later is a signal.
  if (descriptor >= 0 && posix_fallocate(descriptor, 0, static_cast<off_t>(size)) != 0)
    close(std::exchange(descriptor, -1));
  return map_shared(descriptor, size);
}

Channel::~Channel() { close(descriptor_); }

void Channel::send(ByteSpan message) {
  const uint64_t size = message.size();
  write(std::as_bytes(std::span(&size, 1)));
  write(message);
}

Bytes Channel::receive() {
  uint64_t size = 0;
  read(std::as_writable_bytes(std::span(&size, 1)));
  // Clearing fresh pages costs as much as the copy, so large messages share one buffer, unless the last is still held.
  constexpr uint64_t large = 256 << 10, least_kept = 16 << 20;
  if (size >= large && (size > kept_size_ || kept_.use_count() != 1)) {
    kept_ = zeroed_pages(std::max(size, least_kept));
    kept_size_ = std::max(size, least_kept);
  }
  const std::shared_ptr<std::byte> memory = size < large ? allocate(size) : kept_;
  read({memory.get(), size});
  return {memory, {memory.get(), size}};
}

void Channel::send_shared(const SharedMemory& memory) {
  const uint64_t size = memory.bytes.size();
  write(std::as_bytes(std::span(&size, 1)));
  Envelope envelope;
  cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
  *header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &memory.descriptor, sizeof(int));
  for (ssize_t sent; (sent = sendmsg(descriptor_, &envelope.message, MSG_NOSIGNAL | MSG_DONTWAIT)) <= 0;)
    wait_or_throw(sent, POLLOUT);
}

SharedMemory Channel::receive_shared() {
  uint64_t size = 0;
  read(std::as_writable_bytes(std::span(&size, 1)));
  Envelope envelope;
  for (ssize_t got; (got = recvmsg(descriptor_, &envelope.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)) <= 0;)
    wait_or_throw(got, POLLIN);
  int descriptor = -1;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message))
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof(int));
  return map_shared(descriptor, size);
}

void Channel::write(ByteSpan bytes) {
  while (!bytes.empty())
    if (const ssize_t count = ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT); count > 0)
      bytes = bytes.subspan(count);
    else
      wait_or_throw(count, POLLOUT);
}

void Channel::read(std::span<std::byte> bytes) {
  while (!bytes.empty())
    if (const ssize_t count = recv(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT); count > 0)
      bytes = bytes.subspan(count);
    else
      wait_or_throw(count, POLLIN);
}

void Channel::wait_or_throw(int64_t result, short event) const {
  if (result == 0 || (errno != EAGAIN && errno != EINTR)) throw Closed();
  pollfd ready{.fd = descriptor_, .events = event};
  poll(&ready, 1, 100);
  allow_interrupt();
}

WorkerProcess::WorkerProcess(const std::function<void(Channel&)>& serve) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) cannot_start(errno);
  const Channel theirs(ends[1]);
  channel_ = std::make_unique<Channel>(ends[0]);
  // Fewer turns for a large message. The system lowers this to its limit.
  const int buffer = 4 << 20;
  for (const int end : ends) setsockopt(end, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
  const pid_t parent = getpid();
  id_ = fork();
  if (id_ < 0) cannot_start(errno);
  if (id_ == 0) run_child(ends[1], parent, serve);
}

WorkerProcess::~WorkerProcess() {
  try {
    stop();
  } catch (const std::bad_alloc&) {
    // The child has ended. Only the words for how are missing.
  }
}

void WorkerProcess::kill() const {
  if (id_ > 0) ::kill(id_, SIGKILL);  // A child that is already dying keeps its own cause.
}

std::string WorkerProcess::stop() {
  if (id_ < 0) return ending_;
  kill();
  int status = 0;
  pid_t reaped = 0;
  do reaped = waitpid(id_, &status, 0);
  while (reaped < 0 && errno == EINTR);
  id_ = -1;
  if (reaped < 0) return ending_;  // A host that ignores SIGCHLD gets no status.
  if (WIFSIGNALED(status)) {
    cut_off_ = WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM;
    ending_ = fmt::format("signal {}, {}", WTERMSIG(status), strsignal(WTERMSIG(status)));
  } else if (WEXITSTATUS(status) == over_time_budget || WEXITSTATUS(status) == over_memory_budget) {
    over_budget_ = true;
    ending_ = fmt::format("it went over its budget of {}", WEXITSTATUS(status) == over_time_budget ? "time" : "memory");
  } else {
    cut_off_ = WEXITSTATUS(status) == out_of_memory;
    ending_ = cut_off_ ? "a lack of memory or threads" : fmt::format("exit status {}", WEXITSTATUS(status));
  }
  return ending_;
}

void set_budget(const Budget& budget) { watchdog.set(budget); }

void end_if_starved() {
  if (!has_spare_memory()) _exit(out_of_memory);
  try {
    std::thread([] {}).join();
  } catch (const std::system_error&) {
    _exit(out_of_memory);
  }
}

void become(std::vector<std::string> command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  fcntl(child_socket, F_SETFD, 0);
  execvp(words[0], words.data());
  _exit(127);  // As a shell reports a program that it cannot find.
}

}  // namespace ptec

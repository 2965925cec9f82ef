#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/os/posix/posix.h"

extern "C" char** environ;

namespace ptec::os {
namespace {

pid_t first_parent = 0;

// Our own standard streams may be closed, in which case a new descriptor has one of their numbers.
Handle above_streams(const Handle& handle) {
  return checked(fcntl(descriptor_of(handle), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

std::vector<char*> words_of(const std::vector<std::string>& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  return words;
}

// `step` moves some of the bytes, as send() and recv() do.
template <class Byte, class Step>
bool move_all(const Handle& connection, std::span<Byte> bytes, short event, void (*waiting)(), const Step& step) {
  constexpr size_t most_at_once = 1 << 30;
  while (!bytes.empty()) {
    const ssize_t count = step(descriptor_of(connection), bytes.data(), std::min(bytes.size(), most_at_once));
    if (count > 0) {
      bytes = bytes.subspan(count);
      continue;
    }
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) return false;
    pollfd ready{.fd = descriptor_of(connection), .events = event};
    poll(&ready, 1, 100);
    waiting();
  }
  return true;
}

class SpawnSettings {
 public:
  SpawnSettings(const Handle& input, const Handle& errors) {
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, descriptor_of(input), STDIN_FILENO);
    posix_spawn_file_actions_addopen(&streams, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&streams, errors ? descriptor_of(errors) : STDOUT_FILENO, STDERR_FILENO);

    // A terminal sends these to both of us. They are the parent's to act on, and must not look like a crash.
    sigset_t blocked, all;
    sigemptyset(&blocked);
    for (const int number : {SIGINT, SIGQUIT, SIGHUP}) sigaddset(&blocked, number);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | extra_spawn_flags);
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;
  ~SpawnSettings() {
    posix_spawn_file_actions_destroy(&streams);
    posix_spawnattr_destroy(&attributes);
  }

  posix_spawn_file_actions_t streams{};
  posix_spawnattr_t attributes{};
};

// Those that the parent's host left open to any program that it starts.
void close_inherited_files() {
  std::vector<int> open_ones;
  std::error_code unlisted;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/fd", unlisted))
    open_ones.push_back(std::stoi(entry.path().filename()));
  for (const int descriptor : open_ones)
    if (descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0) close(descriptor);
}

}  // namespace

bool send(const Handle& connection, std::span<const std::byte> bytes, void (*waiting)()) {
  return move_all(connection, bytes, POLLOUT, waiting,
                  [](int socket, const void* data, size_t size) { return ::send(socket, data, size, MSG_NOSIGNAL); });
}

bool receive(const Handle& connection, std::span<std::byte> bytes, void (*waiting)()) {
  return move_all(connection, bytes, POLLIN, waiting,
                  [](int socket, void* data, size_t size) { return recv(socket, data, size, 0); });
}

Child spawn(const std::vector<std::string>& command, const Handle& errors) {
  std::array<Handle, 2> ends = socket_pair();
  for (Handle& end : ends) {
    end = above_streams(end);
    // Fewer turns for a large message. Linux lowers this to its limit.
    const int buffer = 4 << 20;
    setsockopt(descriptor_of(end), SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
  }
  auto& [ours, theirs] = ends;
  fcntl(descriptor_of(ours), F_SETFL, O_NONBLOCK);
  const Handle their_errors = errors ? above_streams(errors) : Handle();
  const SpawnSettings settings(theirs, their_errors);
  const std::vector<char*> words = words_of(command);
  pid_t id = 0;
  if (const int failure = posix_spawnp(&id, words[0], &settings.streams, &settings.attributes, words.data(), environ))
    throw_errno(failure);
  return {std::move(ours), id};
}

void kill(intptr_t process) { ::kill(static_cast<pid_t>(process), SIGKILL); }

Ending wait_for(intptr_t process) {
  int status = 0;
  pid_t reaped = 0;
  do reaped = waitpid(static_cast<pid_t>(process), &status, 0);
  while (reaped < 0 && errno == EINTR);
  if (reaped < 0) return {.cause = "cause unknown"};  // A host that ignores SIGCHLD gets no status.
  if (!WIFSIGNALED(status)) return {.status = WEXITSTATUS(status)};
  const int number = WTERMSIG(status);
  return {.killed = number == SIGKILL || number == SIGTERM,
          .cause = "signal " + std::to_string(number) + ", " + strsignal(number)};
}

Handle adopt_connection() {
  first_parent = getppid();
  close_inherited_files();
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  forbid_piped_core();
  // A sanitizer's handler would turn a crash into an exit status.
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) std::signal(number, SIG_DFL);
  Handle connection = checked(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  dup2(STDOUT_FILENO, STDIN_FILENO);
  return connection;
}

// PR_SET_PDEATHSIG would fire when the thread that started us ends. The parent's id is for when a fork of it still
// holds the socket open.
bool parent_leaves_within(const Handle& connection, int milliseconds) {
  pollfd hangup{.fd = descriptor_of(connection), .events = POLLHUP};
  return poll(&hangup, 1, milliseconds) > 0 || getppid() != first_parent;
}

void run_instead(const std::vector<std::string>& command) {
  execv(command[0].c_str(), words_of(command).data());
  throw_errno();
}

}  // namespace ptec::os

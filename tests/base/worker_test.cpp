#include "base/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <thread>

#include "base/library.h"
#include "graph_testing.h"

namespace ptec {
namespace {

using testing::HasSubstr;

void echo(Channel& channel) {
  while (true) channel.send(channel.receive().span());
}

std::string echoed(WorkerProcess& worker, std::string_view text) {
  worker.channel().send(bytes_of(text));
  return std::string(worker.channel().receive().text());
}

std::string ending_of(const std::function<void(Channel&)>& serve) {
  WorkerProcess worker(serve);
  EXPECT_THROW(worker.channel().receive(), Channel::Closed);
  EXPECT_THROW(worker.channel().send(bytes_of("a SIGPIPE would end the test")), Channel::Closed);
  return worker.stop();
}

// Whether the other end of a pipe is closed, or soon will be.
bool hangs_up(int descriptor) {
  pollfd end{.fd = descriptor};
  return poll(&end, 1, 60'000) == 1;
}

TEST(Worker, CarriesWholeMessagesOfAnySize) {
  WorkerProcess worker(echo);
  std::string large(20 << 20, 'x');
  for (size_t i = 0; i < large.size(); i += 4099) large[i] = static_cast<char>(i);
  for (const std::string& text : {std::string("a"), std::string(), large}) EXPECT_TRUE(echoed(worker, text) == text);
}

TEST(Worker, EndsWhenItGoesOverItsBudget) {
  const auto spin = [](Channel&) {
    set_budget({.cpu_seconds = 0.05});
    while (true) std::this_thread::yield();
  };
  EXPECT_EQ(ending_of(spin), "it went over its budget of time");
  const auto grow = [](Channel& channel) {
    set_budget({.bytes = 1 << 20});
    const std::string large(size_t{1} << 29, 'x');
    channel.receive();
    channel.send(bytes_of(large));
  };
  EXPECT_EQ(ending_of(grow), "it went over its budget of memory");
}

TEST(Worker, SaysHowItDiedAndCanBeReplaced) {
  EXPECT_THAT(ending_of([](Channel&) { std::abort(); }), HasSubstr("signal 6"));
  EXPECT_EQ(ending_of([](Channel&) { std::exit(7); }), "exit status 7");
  EXPECT_EQ(ending_of([](Channel&) { throw Bug("escapes"); }), "exit status 1");
  WorkerProcess next(echo);
  EXPECT_EQ(echoed(next, "again"), "again");
}

TEST(Worker, RunsNoneOfOurHandlers) {
  static const pid_t ours = getpid();
  std::atexit([] {
    if (getpid() != ours) _exit(99);
  });
  EXPECT_EQ(ending_of([](Channel&) { std::exit(0); }), "exit status 0");
  const auto before = std::signal(SIGFPE, [](int) { _exit(98); });
  EXPECT_THAT(ending_of([](Channel&) { std::raise(SIGFPE); }), HasSubstr("signal 8"));
  std::signal(SIGFPE, before);
}

TEST(Worker, IsSilentAndHoldsNoneOfOurFiles) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  testing::internal::CaptureStdout();
  WorkerProcess worker([](Channel& channel) {
    rlimit core{};
    getrlimit(RLIMIT_CORE, &core);
    if (write(STDOUT_FILENO, "noise", 5) == 5 && core.rlim_max == 0) echo(channel);
  });
  const std::string answer = echoed(worker, "alive");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_EQ(answer, "alive");
  close(ends[1]);
  EXPECT_TRUE(hangs_up(ends[0]));
  close(ends[0]);
}

TEST(Worker, OutlivesTheThreadThatStartedIt) {
  std::optional<WorkerProcess> worker;
  std::thread([&] { echoed(worker.emplace(echo), "started"); }).join();
  EXPECT_EQ(echoed(*worker, "still here"), "still here");
}

// The inner worker never reads its channel, and holds a lock on a file for as long as it lives.
TEST(Worker, DoesNotOutliveAKilledParent) {
  const std::string path = fmt::format("{}ptec-{}.lock", testing::TempDir(), getpid());
  const int file = open(path.c_str(), O_CREAT | O_RDWR, 0600);
  WorkerProcess parent([&](Channel& outer) {
    WorkerProcess child([&](Channel& inner) {
      if (flock(open(path.c_str(), O_RDWR), LOCK_EX) == 0) inner.send(bytes_of("locked"));
      sleep(120);
    });
    outer.send(child.channel().receive().span());
    sleep(120);
  });
  EXPECT_EQ(parent.channel().receive().text(), "locked");
  EXPECT_NE(flock(file, LOCK_EX | LOCK_NB), 0);
  parent.stop();
  for (int tries = 0; tries < 6000 && flock(file, LOCK_EX | LOCK_NB) != 0; ++tries) usleep(10'000);
  EXPECT_EQ(flock(file, LOCK_EX | LOCK_NB), 0);
  close(file);
  unlink(path.c_str());
}

TEST(SharedLibrary, FindsASymbolOrSaysWhyNot) {
  EXPECT_EQ(reinterpret_cast<double (*)(double)>(load_symbol("libm.so.6", "floor"))(2.5), 2);
  EXPECT_EQ(refusal_of([] { load_symbol("libm.so.6", "absent"); }), "libm.so.6 has no function absent");
  EXPECT_THAT(refusal_of([] { load_symbol("/nonexistent.so", "f"); }), HasSubstr("No such file"));
}

}  // namespace
}  // namespace ptec

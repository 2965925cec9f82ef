#include "base/worker.h"

#include <gmock/gmock.h>

#include <cstdio>
#include <optional>
#include <thread>

#include "base/file.h"
#include "base/process.h"
#include "base/worker_testing.h"

namespace ptec {
namespace {

using namespace std::chrono_literals;
using testing::AnyOf;
using testing::HasSubstr;

const WorkerRole echoing("echo", [](Channel& channel) {
  std::puts("noise");
  std::fflush(stdout);
  while (true) channel.send(channel.receive().span());
});

TEST(Worker, CarriesWholeMessagesOfAnySize) {
  WorkerProcess worker(echoing);
  std::string large(20 << 20, 'x');
  for (size_t i = 0; i < large.size(); i += 4099) large[i] = static_cast<char>(i);
  for (const std::string& text : {std::string("a"), std::string(), large}) EXPECT_TRUE(answer_to(worker, text) == text);
}

bool changed_by_the_test = false;
const WorkerRole telling_state("state",
                               [](Channel& channel) { channel.send(bytes_of(changed_by_the_test ? "1" : "0")); });

TEST(Worker, StartsAfresh) {
  changed_by_the_test = true;
  EXPECT_EQ(WorkerProcess(telling_state).channel().receive().text(), "0");
}

const WorkerRole spinning("spin", [](Channel&) {
  set_budget({.cpu_seconds = 0.05});
  while (true) std::this_thread::yield();
});
const WorkerRole growing("grow", [](Channel& channel) {
  set_budget({.bytes = 1 << 20});
  const std::string large(size_t{1} << 29, 'x');
  std::this_thread::sleep_for(60s);
  channel.send(bytes_of(large));
});

TEST(Worker, EndsWhenItGoesOverItsBudget) {
  EXPECT_EQ(ending_of(spinning), "it went over its budget of time");
  EXPECT_EQ(ending_of(growing), "it went over its budget of memory");
}

const WorkerRole trapping("trap", [](Channel&) { __builtin_trap(); });
const WorkerRole exiting("exit", [](Channel&) { os::exit_now(7); });
const WorkerRole throwing("throw", [](Channel&) { throw Bug("escapes"); });

TEST(Worker, SaysHowItDiedAndCanBeReplaced) {
  EXPECT_THAT(ending_of(trapping), AnyOf(HasSubstr("signal "), HasSubstr("exception 0xC000001D")));
  EXPECT_EQ(ending_of(exiting), "exit status 7");
  EXPECT_EQ(ending_of(throwing), "exit status 1");
  WorkerProcess next(echoing);
  EXPECT_EQ(answer_to(next, "again"), "again");
}

TEST(Worker, ThatCannotBeFoundIsOneThatEnded) {
  // Under qemu, the failure comes only after the process has started.
  EXPECT_THAT(ending_of(std::vector<std::string>{"no-such-program"}),
              AnyOf("a failure to start no-such-program: No such file or directory", "exit status 127"));
}

TEST(Worker, IsSilent) {
  testing::internal::CaptureStdout();
  WorkerProcess worker(echoing);
  const std::string answer = answer_to(worker, "alive");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_EQ(answer, "alive");
}

const WorkerRole complaining("complain", [](Channel& channel) {
  while (true) {
    std::fputs(std::string(channel.receive().text()).c_str(), stderr);
    std::fflush(stderr);
    channel.send({});
  }
});

TEST(Worker, HasItsErrorsKeptIfAsked) {
  WorkerProcess worker(complaining.command(), WorkerProcess::Errors::kept);
  EXPECT_EQ(worker.take_errors(), "");
  answer_to(worker, "first");
  EXPECT_EQ(worker.take_errors(), "first");
  answer_to(worker, "second");
  worker.stop();
  EXPECT_EQ(worker.take_errors(), "second");
}

TEST(Worker, OutlivesTheThreadThatStartedIt) {
  std::optional<WorkerProcess> worker;
  std::thread([&] { answer_to(worker.emplace(echoing), "started"); }).join();
  EXPECT_EQ(answer_to(*worker, "still here"), "still here");
}

TEST(Worker, CanBeInterruptedWhileItIsWaitedFor) {
  WorkerProcess worker(echoing);
  const Interruptible host([] { throw Error("interrupted"); });
  EXPECT_THROW(worker.channel().receive(), Error);
}

// It never reads its channel again, and counts in a file for as long as it lives.
const WorkerRole counting("count", [](Channel& channel) {
  const os::Handle file = os::create_file(std::string(channel.receive().text()));
  for (int count = 0; count < 12'000; ++count) {
    os::write_at(file, count, bytes_of("."));
    if (count == 0) channel.send({});
    std::this_thread::sleep_for(10ms);
  }
});
const WorkerRole parenting("parent", [](Channel& channel) {
  WorkerProcess child(counting);
  channel.send(bytes_of(answer_to(child, channel.receive().text())));
  std::this_thread::sleep_for(120s);
});

TEST(Worker, DoesNotOutliveAKilledParent) {
  const std::string path = fmt::format("{}ptec-{}.count", testing::TempDir(), os::process_id());
  WorkerProcess parent(parenting);
  answer_to(parent, path);
  parent.stop();
  const auto is_counting = [&] {
    const uint64_t before = os::status_of(path)->size;
    std::this_thread::sleep_for(300ms);
    return os::status_of(path)->size > before;
  };
  int looks = 0;
  while (looks < 100 && is_counting()) ++looks;
  EXPECT_LT(looks, 100);
  os::remove_file(path.c_str());
}

const WorkerRole writing("write", [](Channel& channel) {
  OutputFile file{std::string(channel.receive().text())};
  file.write_at(0, bytes_of("half"));
  channel.send({});
  channel.receive();
});

TEST(OutputFile, OfAKilledProcessIsAbsent) {
  const std::string folder = fmt::format("{}ptec-killed-{}", testing::TempDir(), os::process_id());
  make_folder(folder);
  WorkerProcess worker(writing);
  answer_to(worker, folder + "/out");
  worker.stop();
  EXPECT_FALSE(file_exists(folder + "/out"));
  if (os::conventions.family != os::Family::macos) {
    EXPECT_TRUE(std::filesystem::is_empty(folder));
  }
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace ptec

#include <gmock/gmock.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "base/worker_testing.h"

namespace ptec {
namespace {

const WorkerRole aborting("abort", [](Channel&) { std::abort(); });

TEST(PosixWorker, NamesItsSignal) { EXPECT_THAT(ending_of(aborting), testing::HasSubstr("signal 6")); }

const WorkerRole telling_core_limit("core", [](Channel& channel) {
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  // A terminal sends this to the parent too.
  std::raise(SIGINT);
  channel.send(bytes_of(std::to_string(core.rlim_max)));
  channel.receive();
});

TEST(PosixWorker, DumpsNoCoreIgnoresCtrlCAndHoldsNoneOfOurFiles) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  WorkerProcess worker(telling_core_limit);
  EXPECT_EQ(worker.channel().receive().text(), "0");
  close(ends[1]);
  pollfd hangup{.fd = ends[0], .events = POLLHUP};
  EXPECT_EQ(poll(&hangup, 1, 60'000), 1);
  close(ends[0]);
}

}  // namespace
}  // namespace ptec

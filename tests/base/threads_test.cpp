#include "base/threads.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/error.h"

namespace ptec {
namespace {

TEST(ParallelFor, RunsEachIndexOnce) {
  std::vector<int> counts(1000);
  parallel_for(counts.size(), 4, [&](size_t i) { ++counts[i]; });
  EXPECT_THAT(counts, testing::Each(1));
  parallel_for(0, 4, [](size_t) { FAIL(); });
}

TEST(ParallelFor, PassesOnTheLowestFailureEvenIfItComesLast) {
  std::atomic<bool> later_failed = available_cpus() < 2;
  const auto task = [&](size_t i) {
    if (i > 0) later_failed = true;
    while (!later_failed) std::this_thread::yield();
    throw Error("{}", i);
  };
  EXPECT_THAT([&] { parallel_for(100, 2, task); }, testing::ThrowsMessage<Error>("0"));
}

}  // namespace
}  // namespace ptec

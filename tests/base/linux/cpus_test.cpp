#include "base/os/linux/cpus.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/threads.h"

namespace ptec {
namespace {

TEST(CpuQuota, IsTheTightestOfAGroupAndThoseAboveIt) {
  const std::string root = testing::TempDir() + "ptec-quota";
  std::filesystem::remove_all(root);
  std::filesystem::create_directories(root + "/a/b");
  std::ofstream(root + "/a/b/cpu.max") << "max 100000\n";
  EXPECT_GT(os::cpu_quota(root, "/a/b"), 4096);
  std::ofstream(root + "/a/cpu.max") << "250000 100000\n";
  EXPECT_EQ(os::cpu_quota(root, "/a/b"), 3);
  std::filesystem::create_directories(root + "/cpu");
  std::ofstream(root + "/cpu/cpu.cfs_quota_us") << "50000\n";
  std::ofstream(root + "/cpu/cpu.cfs_period_us") << "100000\n";
  EXPECT_EQ(os::cpu_quota(root, ""), 1);
  std::filesystem::remove_all(root);
}

TEST(ParallelFor, StaysOnOneThreadWhenPinnedToOneCpu) {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_cpus(), 1);
    parallel_for(100, 4,
                 [caller = std::this_thread::get_id()](size_t) { EXPECT_EQ(std::this_thread::get_id(), caller); });
  }).join();
}

}  // namespace
}  // namespace ptec

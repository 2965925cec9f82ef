#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "base/threads.h"

namespace ptec {
namespace {

TEST(CpuQuota, IsTheTightestOfAGroupAndThoseAboveIt) {
  const std::string root = testing::TempDir() + "ptec-quota";
  std::filesystem::remove_all(root);
  std::filesystem::create_directories(root + "/a/b");
  std::ofstream(root + "/a/b/cpu.max") << "max 100000\n";
  EXPECT_GT(cpu_quota(root, "/a/b"), 4096);
  std::ofstream(root + "/a/cpu.max") << "250000 100000\n";
  EXPECT_EQ(cpu_quota(root, "/a/b"), 3);
  std::filesystem::create_directories(root + "/cpu");
  std::ofstream(root + "/cpu/cpu.cfs_quota_us") << "50000\n";
  std::ofstream(root + "/cpu/cpu.cfs_period_us") << "100000\n";
  EXPECT_EQ(cpu_quota(root, ""), 1);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace ptec

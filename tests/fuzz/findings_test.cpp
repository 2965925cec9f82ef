// Inputs that once crashed, hung or broke an invariant. The sanitizers make this test sharp.
#include <gtest/gtest.h>

#include "base/file.h"
#include "fuzz/targets.h"

namespace ptec::fuzz {
namespace {

TEST(Fuzzer, FindsNothingAgainWhereItOnceDid) {
  size_t count = 0;
  for (const Target& target : targets())
    for (const std::string& path :
         list_folder(fmt::format(PTEC_FIXTURES "/findings/{}", target.name), "").value_or(std::vector<std::string>())) {
      EXPECT_NO_THROW(target(map_file(path).span())) << path;
      ++count;
    }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace ptec::fuzz

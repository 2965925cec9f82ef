// tests/cli/test_limits.py has the limits that an export can reach.
#include "base/limits.h"

#include "formats/pickle.h"
#include "graph_testing.h"
#include "ir/text.h"

namespace ptec {
namespace {

std::string nested_partitions(uint64_t levels) {
  return levels == 0
             ? "graph(%x: f32[1]):\nreturn %x"
             : "graph(%x: f32[1]):\n%y = partition(%x, body={" + nested_partitions(levels - 1) + "})\nreturn %y";
}

TEST(Limits, BoundNesting) {
  EXPECT_EQ(op_names(*parse_graph(nested_partitions(limits::nesting.most))), "partition");
  EXPECT_THAT(refusal_of([] { parse_graph(nested_partitions(limits::nesting.most + 1)); }),
              testing::HasSubstr("33 levels of branches and loops, and the limit is 32"));
}

TEST(Limits, BoundTheValuesOfAPickle) {
  // Each byte refers to the first value once more.
  const std::string code = "N" + std::string(limits::pickle_values.most, '2') + ".";
  EXPECT_THAT(refusal_of([&] { pickle::Pickle{Bytes::copy_of(bytes_of(code))}; }),
              testing::HasSubstr("values in a pickle"));
}

}  // namespace
}  // namespace ptec

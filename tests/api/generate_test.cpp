#include "api/generate.h"

#include "base/error.h"
#include "counting_checkpoint.h"

namespace ptec {
namespace {

using Tokens = std::vector<int64_t>;

TEST_F(Counting, TheCallbackSeesEachTokenAndCanEndTheText) {
  Generator generator(folder);
  Tokens seen;
  const Generation cut = generator.generate({0}, {}, [&](int64_t token) { return seen.push_back(token), token != 2; });
  EXPECT_EQ(seen, (Tokens{1, 2}));
  EXPECT_EQ(cut.tokens, seen);
  EXPECT_EQ(cut.end, Generation::End::cancelled);
  EXPECT_EQ(generator.next(), std::nullopt);

  const Generation rest = generator.generate({0, 1, 2}, {}, [](int64_t token) { return token != 0; });
  EXPECT_EQ(rest.tokens, Tokens{3});
  EXPECT_EQ(rest.end, Generation::End::stop_token);
  EXPECT_EQ(rest.reused_tokens, 2);
}

TEST_F(Counting, ARefusedPromptLeavesTheTextThatWasUnderWay) {
  Generator generator(folder);
  generator.start({0, 0, 0, 0, 0, 2}, {.stop_tokens = Tokens()});
  EXPECT_EQ(generator.next(), 3);
  EXPECT_THROW(generator.start({4}), Error);
  EXPECT_EQ(generator.next(), 0);
  EXPECT_EQ(generator.next(), std::nullopt);
  EXPECT_EQ(generator.so_far().end, Generation::End::context);
}

}  // namespace
}  // namespace ptec

#include "ir/size.h"

#include <gtest/gtest.h>

#include <random>

namespace ptec {
namespace {

const Size n = Size::symbol("n", 1, 12), m = Size::symbol("m", 0, 5);

TEST(Size, EqualExpressionsCompareEqual) {
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(n * m * 6 / (n * 2), m * 3);
  EXPECT_EQ((n * 4 + 2) / 2, n * 2 + 1);
  EXPECT_EQ(((n - 1) / 2 + 1 - 1) / 2, (n - 1) / 4);
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_EQ(n * 8 % 4, 0);
  EXPECT_NE(n / 2 * 2, n);
}

TEST(Size, SizesWhoseBoundsAreApartAreNeverEqual) {
  EXPECT_TRUE(may_equal(n, 12));
  EXPECT_TRUE(may_equal(n, m));
  EXPECT_TRUE(may_equal(Size::symbol("s", 1, Size::unbounded), Size::symbol("t", 9, Size::unbounded)));
  EXPECT_FALSE(may_equal(n, 13));
  EXPECT_FALSE(may_equal(m, n + 5));
}

TEST(Size, RandomExpressionsKeepTheirValueAndStayInBounds) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 2000; ++trial) {
    const Bindings at{{"n", 1 + random() % 12}, {"m", random() % 6}};
    std::vector<std::pair<Size, int64_t>> pool{{n, at.at("n")}, {m, at.at("m")}, {2, 2}, {3, 3}, {-4, -4}};
    for (int step = 0; step < 6; ++step) {
      const auto [a, x] = pool[random() % pool.size()];
      const auto [b, y] = pool[random() % pool.size()];
      switch (random() % (y == 0 ? 5 : 7)) {
        case 0: pool.emplace_back(a + b, x + y); break;
        case 1: pool.emplace_back(a - b, x - y); break;
        case 2: pool.emplace_back(a * b, x * y); break;
        case 3: pool.emplace_back(min(a, b), std::min(x, y)); break;
        case 4: pool.emplace_back(max(a, b), std::max(x, y)); break;
        case 5: pool.emplace_back(a / b, floor_div(x, y)); break;
        default: pool.emplace_back(a % b, floor_mod(x, y));
      }
      const auto& [size, value] = pool.back();
      ASSERT_EQ(size.evaluate(at), value) << to_string(size);
      ASSERT_LE(size.lower(), value) << to_string(size);
      ASSERT_GE(size.upper(), value) << to_string(size);
    }
  }
}

TEST(Size, AnUnboundedSymbolStaysUnbounded) {
  const Size open = Size::symbol("s", 1, Size::unbounded);
  EXPECT_EQ((open / 4 - 9).upper(), Size::unbounded);
  EXPECT_EQ(min(open, 7).upper(), 7);
}

}  // namespace
}  // namespace ptec

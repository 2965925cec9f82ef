#include "passes/memory_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "base/numeric.h"

namespace ptec {
namespace {

void expect_sound(const std::vector<Lifetime>& lifetimes, const MemoryPlan& plan) {
  ASSERT_EQ(plan.offsets.size(), lifetimes.size());
  std::vector<std::tuple<int, bool, size_t>> events;
  for (size_t i = 0; i < lifetimes.size(); ++i) {
    ASSERT_EQ(plan.offsets[i] % 16, 0);
    ASSERT_LE(plan.offsets[i] + lifetimes[i].size, plan.size);
    if (lifetimes[i].size > 0)
      events.insert(events.end(), {{lifetimes[i].first, false, i}, {lifetimes[i].last, true, i}});
  }
  std::sort(events.begin(), events.end());
  std::map<uint64_t, uint64_t> live;  // End to begin.
  for (const auto& [time, ends, i] : events) {
    const uint64_t begin = plan.offsets[i], end = begin + lifetimes[i].size;
    if (ends) {
      live.erase(end);
      continue;
    }
    const auto above = live.upper_bound(begin);
    ASSERT_TRUE(above == live.end() || above->second >= end) << "buffer " << i << " at " << time;
    live[end] = begin;
  }
}

// The textbook method, in its plain quadratic form.
uint64_t greedy_by_size(const std::vector<Lifetime>& lifetimes) {
  std::multimap<uint64_t, Lifetime, std::greater<>> by_size;
  for (const Lifetime& each : lifetimes) by_size.emplace(each.size, each);
  std::multimap<uint64_t, Lifetime> placed;
  uint64_t total = 0;
  for (auto [size, each] : by_size) {
    each.size = align_up(size, 16);
    uint64_t top = 0, best = 0, best_room = UINT64_MAX;
    for (const auto& [offset, other] : placed) {
      if (other.last < each.first || each.last < other.first) continue;
      if (offset >= top + each.size && offset - top < best_room) best = top, best_room = offset - top;
      top = std::max(top, offset + other.size);
    }
    total = std::max(total, placed.emplace(best_room == UINT64_MAX ? top : best, each)->first + each.size);
  }
  return total;
}

TEST(MemoryPlan, AChainNeedsTwoBuffersAndEndsAreInclusive) {
  EXPECT_EQ(plan_memory({}).size, 0);
  EXPECT_EQ(plan_memory(std::vector<Lifetime>{{100, 0, 1}, {100, 1, 2}, {100, 2, 3}, {0, 0, 3}}).size, 224);
  EXPECT_EQ(plan_memory(std::vector<Lifetime>{{5ull << 30, 0, 0}, {5ull << 30, 0, 0}}).size, 10ull << 30);
  EXPECT_THROW(plan_memory(std::vector<Lifetime>{{1, 2, 1}}), Bug);
  EXPECT_THROW(plan_memory(std::vector<Lifetime>{{UINT64_MAX, 0, 1}}), Error);
}

TEST(MemoryPlan, RandomPlansAreSoundRepeatableAndNoLargerThanGreedyBySize) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<Lifetime> lifetimes(random() % 80);
    for (Lifetime& each : lifetimes) {
      const int first = random() % 40, length = random() % (1 + seed % 20);
      each = {random() % (16 << seed % 12), first, first + length};
      if (random() % 20 == 0) each.first = 0, each.last = 60;
    }
    const MemoryPlan plan = plan_memory(lifetimes);
    expect_sound(lifetimes, plan);
    EXPECT_LE(plan.size, greedy_by_size(lifetimes));
    EXPECT_EQ(plan.offsets, plan_memory(lifetimes).offsets);
  }
}

TEST(MemoryPlan, CopesWithTooManyRivalsToList) {
  std::mt19937 random(1);
  std::vector<Lifetime> lifetimes;
  for (int i = 0; i < 20'000; ++i) lifetimes.push_back({random() % 5000, i, i + static_cast<int>(random() % 10'000)});
  expect_sound(lifetimes, plan_memory(lifetimes));
}

}  // namespace
}  // namespace ptec

// The best packing is NP-hard to find, so a few heuristics each make a plan, and the smallest wins.
#include "passes/memory_plan.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/numeric.h"

namespace ptec::inline passes {
namespace {

using Buffers = std::vector<Lifetime>;  // Aligned, not empty, and the largest first.

struct Event {
  int time;
  bool ends;  // What starts at an instruction is live together with what ends there, so ends sort last.
  int buffer;
  auto operator<=>(const Event&) const = default;
};

std::vector<Event> events_of(const Buffers& buffers) {
  std::vector<Event> events;
  for (int i = 0; i < std::ssize(buffers); ++i)
    events.insert(events.end(), {{.time = buffers[i].first, .ends = false, .buffer = i},
                                 {.time = buffers[i].last, .ends = true, .buffer = i}});
  std::sort(events.begin(), events.end());
  return events;
}

// Allocates and frees in order of time, each in the smallest hole that fits. Its cost is n log n, whatever is live.
MemoryPlan place_best_fit(const Buffers& buffers, const std::vector<Event>& events) {
  MemoryPlan plan{std::vector<uint64_t>(buffers.size())};
  std::map<uint64_t, uint64_t> holes;               // Offset to size. None touches another, or the top.
  std::set<std::pair<uint64_t, uint64_t>> by_size;  // The same holes, as size and offset.
  uint64_t top = 0;
  const auto add = [&](uint64_t offset, uint64_t size) {
    holes.emplace(offset, size);
    by_size.emplace(size, offset);
  };
  const auto take = [&](auto hole) {
    const uint64_t size = hole->second;
    by_size.erase({size, hole->first});
    holes.erase(hole);
    return size;
  };
  for (const Event& event : events) {
    const uint64_t size = buffers[event.buffer].size;
    uint64_t& offset = plan.offsets[event.buffer];
    if (event.ends) {
      uint64_t begin = offset, end = offset + size;
      if (const auto above = holes.find(end); above != holes.end()) end += take(above);
      if (auto below = holes.lower_bound(begin); below != holes.begin())
        if (--below; below->first + below->second == begin) begin -= take(below);
      if (end == top)
        top = begin;
      else
        add(begin, end - begin);
    } else if (const auto fit = by_size.lower_bound({size, 0}); fit != by_size.end()) {
      offset = fit->second;
      if (const uint64_t room = take(holes.find(offset)); room > size) add(offset + size, room - size);
    } else {
      offset = top;
      top += size;
      plan.size = std::max(plan.size, top);
    }
  }
  return plan;
}

// For each buffer, those before it in `buffers` that are live at some time when it is.
using Conflicts = std::vector<std::vector<int>>;

Conflicts find_conflicts(size_t count, const std::vector<Event>& events) {
  Conflicts conflicts(count);
  std::vector<int> live;
  for (const Event& event : events) {
    if (event.ends) {
      std::erase(live, event.buffer);
      continue;
    }
    for (const int other : live) conflicts[std::max(other, event.buffer)].push_back(std::min(other, event.buffer));
    live.push_back(event.buffer);
  }
  return conflicts;
}

enum class Gap { smallest, lowest };

// Greedy by size: each buffer, from the largest down, goes in a gap between its conflicts, or else above them.
MemoryPlan place_by_size(const Buffers& buffers, const Conflicts& conflicts, Gap choice) {
  MemoryPlan plan;
  std::vector<std::pair<uint64_t, uint64_t>> taken;
  for (size_t i = 0; i < buffers.size(); ++i) {
    taken.clear();
    for (const int conflict : conflicts[i])
      taken.emplace_back(plan.offsets[conflict], plan.offsets[conflict] + buffers[conflict].size);
    std::sort(taken.begin(), taken.end());
    std::optional<uint64_t> best;
    uint64_t top = 0, best_room = UINT64_MAX;
    for (const auto& [begin, end] : taken) {
      if (begin >= top + buffers[i].size && begin - top < best_room) {
        best = top;
        best_room = begin - top;
        if (choice == Gap::lowest) break;
      }
      top = std::max(top, end);
    }
    plan.offsets.push_back(best.value_or(top));
    plan.size = std::max(plan.size, plan.offsets.back() + buffers[i].size);
  }
  return plan;
}

struct Attempt {
  MemoryPlan plan;
  bool optimal;  // As small as the bytes that are live at the busiest instruction.
};

Attempt try_heuristics(const Buffers& buffers) {
  const std::vector<Event> events = events_of(buffers);
  uint64_t live = 0, bytes = 0, peak = 0, pairs = 0;
  for (const Event& event : events) {
    if (event.ends) {
      --live;
      bytes -= buffers[event.buffer].size;
    } else {
      pairs += live++;
      bytes += buffers[event.buffer].size;
      peak = std::max(peak, bytes);
    }
  }
  MemoryPlan best = place_best_fit(buffers, events);
  // Greedy by size visits every pair of conflicts, which can be quadratic.
  if (best.size > peak && pairs <= 4'000'000 + 16 * buffers.size()) {
    const Conflicts conflicts = find_conflicts(buffers.size(), events);
    for (const Gap choice : {Gap::smallest, Gap::lowest})
      if (best.size > peak)
        if (MemoryPlan plan = place_by_size(buffers, conflicts, choice); plan.size < best.size) best = std::move(plan);
  }
  const bool optimal = best.size == peak;
  return {std::move(best), optimal};
}

// Plans the `chosen` lifetimes above what `plan` holds already, and says whether that is optimal.
bool plan_above(std::span<const Lifetime> lifetimes, const std::vector<int>& chosen, MemoryPlan& plan) {
  Buffers buffers;
  for (const int i : chosen)
    buffers.push_back(
        {.size = align_up(lifetimes[i].size, 16), .first = lifetimes[i].first, .last = lifetimes[i].last});
  const Attempt attempt = try_heuristics(buffers);
  for (size_t i = 0; i < chosen.size(); ++i) plan.offsets[chosen[i]] = plan.size + attempt.plan.offsets[i];
  plan.size += attempt.plan.size;
  return attempt.optimal;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes) {
  std::vector<int> order;
  int first_end = INT32_MAX, last_start = INT32_MIN;
  uint64_t total = 0;
  for (int i = 0; i < std::ssize(lifetimes); ++i) {
    const Lifetime& each = lifetimes[i];
    ensure(each.first <= each.last, "a lifetime does not end before it starts");
    require(each.size < uint64_t{1} << 62 && (total += each.size) < uint64_t{1} << 62,
            "the model's tensors are too large for 64 bits");
    if (each.size == 0) continue;
    order.push_back(i);
    first_end = std::min(first_end, each.last);
    last_start = std::max(last_start, each.first);
  }
  std::sort(order.begin(), order.end(),
            [&](int a, int b) { return std::pair(lifetimes[b].size, a) < std::pair(lifetimes[a].size, b); });
  MemoryPlan together{std::vector<uint64_t>(lifetimes.size())}, apart = together;
  if (plan_above(lifetimes, order, together)) return together;

  // State and the like share with nothing. At the bottom they split no gaps, and leave far fewer pairs to visit.
  std::vector<int> persistent, temporary;
  for (const int i : order)
    (lifetimes[i].first <= first_end && lifetimes[i].last >= last_start ? persistent : temporary).push_back(i);
  if (persistent.empty()) return together;
  plan_above(lifetimes, persistent, apart);
  plan_above(lifetimes, temporary, apart);
  return apart.size < together.size ? apart : together;
}

}  // namespace ptec::inline passes

// The fixture of the kernels' tests. Each runs for every set that this CPU has, and with the guard on either side.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <tuple>

#include "kernels/guarded.h"
#include "kernels/kernels.h"

namespace ptec::kernels {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Sizes = std::vector<int64_t>;

// What outputs hold at first, and the gaps between their rows for good.
constexpr float untouched = -12345;

// The elements from the start of a matrix's first row to the end of its last.
inline int64_t extent(int64_t rows, int64_t columns, int64_t stride) {
  return rows > 0 && columns > 0 ? (rows - 1) * stride + columns : 0;
}

inline double clamped(double x, double min, double max) { return x < min ? min : x > max ? max : x; }

// With no tolerance, `got` must be `want` rounded to a float. NaNs and infinities must always match.
inline testing::AssertionResult near(const Floats& got, const Doubles& want, double relative = 0, double absolute = 0) {
  if (got.size() != want.size()) return testing::AssertionFailure() << got.size() << " elements for " << want.size();
  for (size_t at = 0; at < got.size(); ++at) {
    const auto rounded = static_cast<float>(want[at]);
    if (got[at] == rounded || (std::isnan(got[at]) && std::isnan(rounded))) continue;
    if (std::isfinite(rounded) && std::abs(got[at] - want[at]) <= relative * std::abs(want[at]) + absolute) continue;
    return testing::AssertionFailure() << "element " << at << " of " << got.size() << " is " << got[at] << ", not "
                                       << want[at];
  }
  return testing::AssertionSuccess();
}

class Kernels : public testing::TestWithParam<std::tuple<const Set*, Guard>> {
 protected:
  const Set& set = *std::get<0>(GetParam());
  const int64_t lanes = set.lanes, width = set.panel_width;

  // Below, at and above one vector and two, which make a panel.
  Sizes counts() const { return {1, lanes - 1, lanes, lanes + 1, width - 1, width, width + 1, 2 * width + lanes + 3}; }
  Sizes counts_and(const Sizes& more) const {
    Sizes all = counts();
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  template <class T>
  Guarded<T> guard(const std::vector<T>& values) const {
    return {values, std::get<1>(GetParam())};
  }
  Guarded<float> output(int64_t count) const { return guard(Floats(count, untouched)); }

  // From `low` to `high`, both included.
  template <class T = float>
  std::vector<T> integers(int64_t count, int low, int high) {
    std::vector<T> values(count);
    for (T& x : values) x = static_cast<T>(low + static_cast<int>(next() % (high - low + 1)));
    return values;
  }
  Floats reals(int64_t count, double low = -1, double high = 1) {
    Floats values(count);
    for (float& x : values) x = static_cast<float>(low + (high - low) * next() * 0x1p-32);
    return values;
  }

 private:
  uint32_t next() { return (state_ = state_ * 6364136223846793005U + 1442695040888963407U) >> 32; }
  uint64_t state_ = 1;
};

inline auto every_set_and_guard() {
  return testing::Combine(testing::ValuesIn(available()), testing::Values(Guard::after, Guard::before));
}
inline std::string name_of_case(const testing::TestParamInfo<Kernels::ParamType>& info) {
  std::string name = std::get<0>(info.param)->name;
  std::replace(name.begin(), name.end(), '-', '_');
  return name + (std::get<1>(info.param) == Guard::after ? "_guard_after" : "_guard_before");
}

}  // namespace ptec::kernels

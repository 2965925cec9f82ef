#include "delegate/work_areas.h"

#include <algorithm>

#include "base/pages.h"

namespace ptec::delegate {

std::shared_ptr<WorkAreas> WorkAreas::shared() {
  static std::mutex mutex;
  static std::weak_ptr<WorkAreas> current;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<WorkAreas> areas = current.lock();
  if (!areas) current = areas = std::make_shared<WorkAreas>();
  return areas;
}

void WorkAreas::release_idle() {
  const std::scoped_lock lock(mutex_);
  areas_.remove_if([](const Area& area) { return !area.lent; });
}

WorkAreas::Loan::Loan(WorkAreas& areas, int threads) : areas_(areas) {
  const std::scoped_lock lock(areas.mutex_);
  const auto idle =
      std::ranges::find_if(areas.areas_, [&](const Area& area) { return !area.lent && area.threads == threads; });
  area_ = idle != areas.areas_.end() ? &*idle : &areas.areas_.emplace_back(threads);
  area_->lent = true;
}

WorkAreas::Loan::~Loan() {
  const std::scoped_lock lock(areas_.mutex_);
  area_->lent = false;
}

std::byte* WorkAreas::Loan::arena(uint64_t bytes) const {
  if (bytes > area_->arena_bytes) {
    area_->arena = bytes < 1 << 20 ? allocate(bytes) : zeroed_pages(bytes);
    area_->arena_bytes = bytes;
  }
  return area_->arena.get();
}

}  // namespace ptec::delegate

#pragma once

#include <list>
#include <mutex>

#include "engine/workers.h"

namespace ptec::delegate {

// The threads and arenas of all the partitions in a process. Calls that follow each other use the same, so a program
// of many partitions needs no more than its largest does. Calls that overlap each get their own.
class WorkAreas {
  struct Area {
    explicit Area(int wanted) : threads(wanted), workers(wanted) {}
    int threads;  // The system may have given fewer.
    Workers workers;
    std::shared_ptr<std::byte> arena;
    uint64_t arena_bytes = 0;
    bool lent = false;
  };

 public:
  // They last while anything holds them.
  static std::shared_ptr<WorkAreas> shared();

  // Gives back the memory and threads that no call is using.
  void release_idle();

  class Loan {
   public:
    Loan(WorkAreas& areas, int threads);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Workers& workers() const { return area_->workers; }
    std::byte* arena(uint64_t bytes) const;

   private:
    WorkAreas& areas_;
    Area* area_;
  };

 private:
  std::mutex mutex_;
  std::list<Area> areas_;
};

}  // namespace ptec::delegate

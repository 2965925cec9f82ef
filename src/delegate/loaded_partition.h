#pragma once

#include "delegate/payload.h"
#include "delegate/program_weights.h"
#include "delegate/work_areas.h"
#include "engine/fixed_schedule.h"

namespace ptec::delegate {

// One call's arguments, as the runtime holds them. Each function refuses an argument of another kind.
class Arguments {
 public:
  struct Tensor {
    std::span<const int32_t> sizes;
    DType dtype;
    std::byte* data;
  };

  virtual ~Arguments() = default;
  virtual size_t count() const = 0;
  virtual int64_t integer(size_t k) const = 0;
  virtual Tensor tensor(size_t k) const = 0;
  // Refuses sizes that the tensor has no room for.
  virtual void resize(size_t k, std::span<const int32_t> sizes) = 0;
};

// A payload with its weights packed, which serves one caller at a time.
class LoadedPartition {
 public:
  // It has finished with `find` when it returns.
  LoadedPartition(const Payload& payload, DataIdentity program, const FindData& find);
  LoadedPartition(const LoadedPartition&) = delete;
  LoadedPartition& operator=(const LoadedPartition&) = delete;
  // The work areas may have grown for this one alone.
  ~LoadedPartition() { areas_->release_idle(); }

  // Refuses arguments that do not fit the payload, before it writes to any.
  void run(Arguments& arguments, int threads);

 private:
  std::span<const int32_t> sizes_of(const Type& type);
  std::byte* checked_data(const Arguments& arguments, size_t k, const Type& type);

  std::shared_ptr<ProgramWeights> weights_;
  std::shared_ptr<WorkAreas> areas_ = WorkAreas::shared();
  std::vector<Payload::Symbol> symbols_;
  Types input_types_, output_types_;
  std::unique_ptr<FixedSchedule> schedule_;
  // For the call in progress. They are here so that it allocates nothing.
  Bindings sizes_;
  std::vector<std::byte*> inputs_, outputs_;
  int32_t evaluated_[limits::rank.most] = {};
};

}  // namespace ptec::delegate

#include "delegate/program_weights.h"

namespace ptec::delegate {

std::shared_ptr<ProgramWeights> ProgramWeights::of(DataIdentity program) {
  static std::mutex mutex;
  static std::map<DataIdentity, std::weak_ptr<ProgramWeights>> programs;
  const std::scoped_lock lock(mutex);
  std::erase_if(programs, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<ProgramWeights> weights = programs[program].lock();
  if (!weights) programs[program] = weights = std::make_shared<ProgramWeights>();
  return weights;
}

Bytes ProgramWeights::stored(const std::string& key, const LoadData& load) {
  // A mapping of its own would take more than such data does.
  constexpr size_t most_copied = 4096;
  std::shared_ptr<const Bytes> bytes = stored_[key].lock();
  if (!bytes) {
    const Bytes loaded = load();
    stored_[key] = bytes =
        std::make_shared<const Bytes>(loaded.size() <= most_copied ? Bytes::copy_of(loaded.span()) : loaded);
  }
  return {bytes, bytes->span()};
}

}  // namespace ptec::delegate

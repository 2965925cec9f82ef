#pragma once

#include <mutex>

#include "delegate/payload.h"
#include "engine/step.h"

namespace ptec::delegate {

// Tells one set of named data from any other, for as long as partitions that read it are loaded.
using DataIdentity = std::pair<const void*, const void*>;

// The weights that the partitions of one program share, in all its methods. Each goes when the last that uses it does.
// Only partitions that read the same named data share any, so no program has to trust the keys of another.
class ProgramWeights {
 public:
  static std::shared_ptr<ProgramWeights> of(DataIdentity program);

  // What `load` gives, unless a partition holds that key's data already.
  Bytes stored(const std::string& key, const LoadData& load);

  std::mutex loading;  // It guards all of this.
  SharedWeights packed;

 private:
  std::map<std::string, std::weak_ptr<const Bytes>> stored_;
};

}  // namespace ptec::delegate

#pragma once

#include <mutex>

#include "delegate/payload.h"
#include "engine/step.h"

namespace ptec::delegate {

// The weights that the partitions of one program share, in all its methods. Each goes when the last that uses it does.
// Programs share nothing, so none has to trust the keys of another.
class ProgramWeights {
 public:
  // `program` is any address that is the program's alone for as long as its partitions are loaded.
  static std::shared_ptr<ProgramWeights> of(const void* program);

  // What `load` gives, unless a partition holds that key's data already.
  Bytes stored(const std::string& key, const LoadData& load);

  std::mutex loading;  // It guards all of this.
  SharedWeights packed;

 private:
  std::map<std::string, std::weak_ptr<const Bytes>> stored_;
};

}  // namespace ptec::delegate

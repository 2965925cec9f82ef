#include "base/limits.h"

#include "base/error.h"

namespace ptec::limits {

void Limit::refuse(uint64_t count) const {
  throw Error("it asks for {} {}, and the limit is {}", count, what, most)
      .help("the file is likely damaged, so get it again; if it is a real model, please report this");
}

}  // namespace ptec::limits

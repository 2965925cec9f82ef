#include "kernels/kernels.h"

#include <atomic>

namespace ptec::kernels {
namespace {
std::atomic<const Set*> forced;
}  // namespace

const Set& chosen() {
  if (const Set* set = forced) return *set;
  return avx2() ? *avx2() : portable();
}

void force(const Set* set) { forced = set; }

}  // namespace ptec::kernels

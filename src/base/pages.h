#pragma once

#include "base/bytes.h"

namespace ptec {

// Zeroed memory straight from the system, which costs nothing until it is touched. For megabytes that are written
// once: its pages are huge where the system allows, which saves most of the time of a copy into it.
std::shared_ptr<std::byte> zeroed_pages(size_t size);

// Zeroed memory for data that is kept. Small requests share huge pages, which are let go when the last of them is.
std::shared_ptr<std::byte> lasting_pages(size_t size);

}  // namespace ptec

#pragma once

#include "import/call.h"

namespace ptec::inline importing {

// The importer for the call if the user has named its op as custom, and otherwise null.
const Importer* custom_importer(const Call& call);

}  // namespace ptec::inline importing

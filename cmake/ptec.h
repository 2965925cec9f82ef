// The whole of ptec's C++ interface. Refusals are thrown as ptec::Error.
#pragma once

#include "api/bench.h"
#include "api/compile.h"
#include "api/generate.h"
#include "api/inspect.h"
#include "api/model.h"
#include "api/ops.h"
#include "api/quality.h"
#include "api/verify.h"
#include "base/error.h"

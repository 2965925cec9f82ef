// For tests/fuzz/graphs.cpp.
#pragma once

#include "api/compiling/lower.h"

// What compiling and verifying give back, with the text and JSON forms.
#pragma once

#include "report/report.h"  // IWYU pragma: export

#pragma once

#include "formats/pte/qnn.h"

namespace ptec::qnn {

const std::vector<Soc>& known_socs();
// By its name in any case, or from a description such as "id=87,arch=81,vtcm=8", with ",fp16=no" if it lacks that.
Soc find_soc(const std::string& text);

}  // namespace ptec::qnn

#include <gmock/gmock.h>

#include "base/os/os.h"

namespace ptec {
namespace {

TEST(SharedLibrary, FindsASymbolOrSaysWhyNot) {
  EXPECT_EQ(reinterpret_cast<double (*)(double)>(os::load_symbol("libm.so.6", "floor"))(2.5), 2);
  EXPECT_EQ(os::load_symbol("libm.so.6", "absent"), nullptr);
  EXPECT_THAT([] { os::load_symbol("/nonexistent.so", "f"); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("No such file")));
}

}  // namespace
}  // namespace ptec

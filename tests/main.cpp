#include <gmock/gmock.h>

#include "base/worker_role.h"

int main(int argc, char** argv) {
  ptec::take_worker_role(ptec::os::arguments(argc, argv));
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

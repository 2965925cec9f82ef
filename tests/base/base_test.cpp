#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>

#include "base/dtype.h"
#include "base/file.h"
#include "base/json.h"
#include "base/numeric.h"

namespace ptec {
namespace {

TEST(Half, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    ASSERT_EQ(float_to_f16(f16_to_float(bits)), bits);
    ASSERT_EQ(float_to_f16(-(f16_to_float(bits) + f16_to_float(bits + 1)) / 2), 0x8000 | (bits + bits % 2));
  }
  EXPECT_EQ(f16_to_float(0x3c00), 1);
  EXPECT_EQ(f16_to_float(float_to_f16(1e6)), INFINITY);
  EXPECT_TRUE(std::isnan(f16_to_float(float_to_f16(NAN))));
  EXPECT_EQ(bf16_to_float(float_to_bf16(257)), 256);
}

TEST(Numeric, DivisionRoundsDownAndOverflowIsRefused) {
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(floor_mod(-7, 2), 1);
  EXPECT_EQ(floor_mod(7, -2), -1);
  EXPECT_THROW(checked_mul(INT64_MAX, 2), Error);
}

TEST(Json, KeepsControlCharactersAndReplacesBadBytes) {
  EXPECT_EQ(json_text("a\"\n\x1b\xff"), R"("a\"\n\u001b\ufffd")");
}

TEST(Text, ControlCharactersBecomeEscapes) {
  EXPECT_EQ(printable("a\x1b[2J\xc2\x9b\xff é"), "a\\x1b[2J\\xc2\\x9b\\xff é");
  EXPECT_EQ(fmt::format("{}", DType::bf16), "bf16");
}

TEST(OutputFile, ReplacesTheOldFileOnlyOnCommit) {
  const std::string path = testing::TempDir() + "ptec_output_file_test";
  const auto write = [&](std::string_view text, bool commit) {
    OutputFile file(path);
    file.write_at(0, bytes_of(text));
    if (commit) file.commit();
  };
  write("old", true);
  write("abandoned", false);
  EXPECT_EQ(map_file(path).text(), "old");
  write("new", true);
  EXPECT_EQ(map_file(path).text(), "new");
  std::filesystem::remove(path);
  EXPECT_THROW(map_file(path), Error);
  EXPECT_THROW(OutputFile(path + "/inside"), Error);
}

}  // namespace
}  // namespace ptec

#include "base/paths.h"

#include <gmock/gmock.h>

#include "base/file.h"
#include "base/input_files.h"
#include "base/installation.h"
#include "base/parse.h"

namespace ptec {
namespace {

using testing::ElementsAre;

TEST(Paths, ABackslashSeparatesOnlyOnWindows) {
  const bool windows = os::conventions.family == os::Family::windows;
  EXPECT_EQ(folder_part("a/b\\c.pt2"), windows ? "a/b\\" : "a/");
  EXPECT_EQ(name_part("a/b\\c.pt2"), windows ? "c.pt2" : "b\\c.pt2");
  EXPECT_EQ(without_final_separators("a\\/"), windows ? "a" : "a\\");
  EXPECT_EQ(folder_part("c.pt2"), "");
}

TEST(Paths, KeepTheNameOfAServer) {
  const std::string path = "//server/share/a.pte";
  EXPECT_EQ(os::text_of(os::path_of(absolute_path(path))), path);
  EXPECT_EQ(parent_of(path), "//server/share");
}

class OddFolder : public testing::Test {
 protected:
  void SetUp() override { make_folder(folder); }
  void TearDown() override { std::filesystem::remove_all(os::path_of(folder)); }

  const std::string folder =
      os::text_of(os::path_of(fmt::format("{}ptec модель 模型 🙂 {}", testing::TempDir(), os::process_id())));
};

TEST_F(OddFolder, HoldsFilesWithAnyLetters) {
  const std::string path = folder + "/é 🙂.pte";
  OutputFile file(path);
  file.reserve(4);
  file.write_at(1, bytes_of("ab"));
  const Bytes early = file.contents();
  file.commit();
  EXPECT_EQ(early.text(), std::string_view("\0ab\0", 4));
  EXPECT_EQ(map_file(path).text(), early.text());
  EXPECT_THAT(*list_folder(folder, ".pte"), ElementsAre(path));
  EXPECT_TRUE(is_folder(folder) && !is_folder(path) && !is_folder(path + '/') && !in_read_only_folder(path));

  InputFiles inputs;
  inputs.add(path);
  EXPECT_THROW(inputs.require_apart(folder + "/./é 🙂.pte"), Error);
  inputs.require_apart(folder + "/other.pte");
}

TEST_F(OddFolder, IsNamedInRefusals) {
  const auto refuses = [](const std::string& words) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(words));
  };
  EXPECT_THAT([&] { map_file(folder); }, refuses(folder + ": it is a folder"));
  EXPECT_THAT([&] { OutputFile{folder}; }, refuses(folder + ": it is a folder"));
  EXPECT_THAT([&] { map_file(folder + "/no"); }, refuses(folder + "/no: No such file or directory"));
  EXPECT_THAT([&] { OutputFile(folder + "/no/a"); }, refuses(folder + "/no/a: No such file or directory"));
}

TEST_F(OddFolder, MayBeAPythonPrefixOfAnyLayout) {
  for (const char* layout : {"lib64/python3.12/site-packages", "site-packages", "lib64/perl/site-packages"})
    make_folder(folder + '/' + layout);
  EXPECT_THAT(package_folders(folder),
              ElementsAre(folder, folder + "/lib64/python3.12/site-packages", folder + "/site-packages"));
}

TEST(Environment, HoldsAnyLetters) {
  os::set_environment_variable("PTEC_TEST_WORDS", "模型 🙂");
  EXPECT_EQ(os::environment_variable("PTEC_TEST_WORDS"), "模型 🙂");
  os::set_environment_variable("PTEC_TEST_WORDS", "");
  EXPECT_EQ(os::environment_variable("PTEC_TEST_WORDS"), "");
}

TEST(ParseNumber, RefusesWhatAFloatCannotHold) {
  float value = 0;
  EXPECT_TRUE(parse_number("3e38", value) && value == 3e38F);
  for (const char* text : {"1e39", "1e-60"}) EXPECT_FALSE(parse_number(text, value)) << text;
}

TEST(ParseNumber, TakesRealsAlikeOnEverySystem) {
  double value = 0;
  EXPECT_TRUE(parse_number("-1.5e-3", value) && value == -1.5e-3);
  EXPECT_TRUE(parse_number("inf", value) && value > 1e308);
  for (const char* text : {"", " 1", "+1", "0x10", "1,5", "1e999"}) EXPECT_FALSE(parse_number(text, value)) << text;
}

}  // namespace
}  // namespace ptec

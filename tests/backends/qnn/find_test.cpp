#include <filesystem>

#include "backends/qnn/compiler.h"
#include "backends/qnn/host.h"
#include "base/file.h"
#include "graph_testing.h"

namespace ptec::qnn {
namespace {

using testing::HasSubstr;

class QnnSearch : public testing::Test {
 protected:
  void SetUp() override {
    if (os::conventions.family == os::Family::macos) GTEST_SKIP() << "Qualcomm has no libraries for it";
    for (const char* name :
         {os::conventions.home_variable, "PATH", "CONDA_PREFIX", "VIRTUAL_ENV", "PYTHONUSERBASE", "QNN_SDK_ROOT"}) {
      earlier_variables_.emplace_back(name, os::environment_variable(name));
      os::set_environment_variable(name, "");
    }
  }
  void TearDown() override {
    for (const auto& [name, value] : earlier_variables_) os::set_environment_variable(name, value);
    std::filesystem::remove_all(root);
  }

  // Makes empty files, and returns their folder.
  std::string plant(const std::string& under,
                    const std::vector<std::string>& names = {host_files().htp, host_files().system}) const {
    make_folder(root + under);
    for (const std::string& name : names) OutputFile(root + under + '/' + name).commit();
    return root + under;
  }

  // Its brackets are no wildcard.
  const std::string root = fmt::format("{}ptec-[{}]", testing::TempDir(), os::process_id());

 private:
  std::vector<std::pair<const char*, std::string>> earlier_variables_;
};

TEST_F(QnnSearch, EachPlaceOutranksTheOneBefore) {
  const std::string wheel = "/lib/python3.12/site-packages/onnxruntime_qnn", sdk = host_files().sdk_folder;
  plant("/python/bin", {os::conventions.python});
  for (const auto& [name, value, folder] : std::vector<std::array<std::string, 3>>{
           {os::conventions.home_variable, "/home", "/home/.local" + wheel},
           {"PATH", "/python/bin", "/python/lib64/python3/dist-packages/onnxruntime_qnn"},
           {"CONDA_PREFIX", "/conda", "/conda" + wheel},
           {"VIRTUAL_ENV", "/venv", "/venv/Lib/site-packages/onnxruntime_qnn"},
           {"QNN_SDK_ROOT", "/sdk", "/sdk/" + sdk}}) {
    os::set_environment_variable(name.c_str(), root + value);
    const std::string planted = plant(folder);
    EXPECT_TRUE(same_file(find_libraries(""), planted)) << name;
  }
  const std::string folder = plant("/given/" + sdk);
  EXPECT_EQ(find_libraries(folder), folder);
  EXPECT_EQ(find_libraries(root + "/given"), folder);
}

TEST_F(QnnSearch, ANamedPlaceMustHaveBothLibraries) {
  const std::string half = plant("/half", {host_files().htp});
  os::set_environment_variable("QNN_SDK_ROOT", half);
  EXPECT_THAT(refusal_of([] { find_libraries(""); }),
              testing::AllOf(HasSubstr("which QNN_SDK_ROOT names"), HasSubstr("pip install onnxruntime-qnn")));
  os::set_environment_variable("QNN_SDK_ROOT", plant("/whole"));
  EXPECT_THAT(refusal_of([&] { find_libraries(half); }), HasSubstr("which --qnn-libs names"));
}

TEST(QnnHost, MacOsIsToldThatQualcommHasNoLibraries) {
  EXPECT_THAT(refusal_of([] { host_files(os::Family::macos); }), HasSubstr("Qualcomm makes none for macOS"));
}

}  // namespace
}  // namespace ptec::qnn

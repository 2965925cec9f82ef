#include <unistd.h>

#include <filesystem>

#include "backends/qnn/compiler.h"
#include "base/file.h"
#include "base/worker.h"
#include "graph_testing.h"

namespace ptec::qnn {
namespace {

using testing::HasSubstr;

class QnnSearch : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  // Makes empty files, and returns their folder.
  std::string plant(const std::string& under,
                    const std::vector<std::string>& names = {"/libQnnHtp.so", "/libQnnSystem.so"}) const {
    make_folder(root + under);
    for (const std::string& name : names) OutputFile(root + under + name).commit();
    return root + under;
  }

  // The folder or the refusal, from a process that has only these variables.
  std::string found(const std::string& given = "") const {
    WorkerProcess worker([&](Channel& channel) {
      clearenv();
      for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
      try {
        channel.send(bytes_of(std::filesystem::canonical(find_libraries(given)).string()));
      } catch (const Error& error) {
        channel.send(bytes_of(error.describe()));
      }
    });
    return std::string(worker.channel().receive().text());
  }

  // Its brackets are no wildcard.
  const std::string root = std::filesystem::canonical(testing::TempDir()) / fmt::format("ptec-[{}]", getpid());
  std::vector<std::pair<std::string, std::string>> variables;
};

TEST_F(QnnSearch, EachPlaceOutranksTheOneBefore) {
  const std::string wheel = "/lib/python3.12/site-packages/onnxruntime_qnn";
  plant("/python/bin", {"/python3"});
  for (const auto& [name, value, folder] : std::vector<std::array<std::string, 3>>{
           {"HOME", "/home", "/home/.local" + wheel},
           {"PATH", "/python/bin", "/python/lib64/python3/dist-packages/onnxruntime_qnn"},
           {"CONDA_PREFIX", "/conda", "/conda" + wheel},
           {"VIRTUAL_ENV", "/venv", "/venv" + wheel},
           {"QNN_SDK_ROOT", "/sdk", "/sdk/lib/x86_64-linux-clang"}}) {
    variables.emplace_back(name, root + value);
    const std::string planted = plant(folder);
    EXPECT_EQ(found(), planted) << name;
  }
  const std::string folder = plant("/given/lib/x86_64-linux-clang");
  EXPECT_EQ(found(folder), folder);
  EXPECT_EQ(found(root + "/given"), folder);
}

TEST_F(QnnSearch, ANamedPlaceMustHaveBothLibraries) {
  const std::string half = plant("/half", {"/libQnnHtp.so"});
  variables = {{"QNN_SDK_ROOT", half}};
  EXPECT_THAT(found(), testing::AllOf(HasSubstr("which QNN_SDK_ROOT names"), HasSubstr("pip install onnxruntime-qnn")));
  variables = {{"QNN_SDK_ROOT", plant("/whole")}};
  EXPECT_THAT(found(half), HasSubstr("which --qnn-libs names"));
}

}  // namespace
}  // namespace ptec::qnn

#pragma once

#include "formats/pte/pte.h"
#include "ir/method.h"
#include "runtime/options.h"

namespace ptec::inline runtime {

// Where a program's weights are looked for, if they are apart and are not named.
std::string weights_beside(const std::string& path);
// Whether the file is a .pte, by its contents.
bool is_program(const std::string& path);

// One method of a .pte. Copies share the file.
class StoredProgram {
 public:
  // Errors name the file.
  StoredProgram(const std::string& path, const LoadOptions& options);
  StoredProgram(const Bytes& file, const Bytes& weights, const LoadOptions& options);

  const pte::Program& program() const { return *program_; }
  const pte::Method& method() const { return *method_; }
  const LoadOptions& options() const { return options_; }
  // The absolute paths that it was read from, if it was. The second is empty unless it has weights apart.
  const std::string& path() const { return path_; }
  const std::string& weights_path() const { return weights_path_; }
  // Whether a part of it runs on a vendor's emulator here, and the folder of that. Refuses if there is none.
  bool uses_emulator() const;
  std::string emulator_libraries() const;
  // The library of a backend that the stock runtime lacks, if the method needs one.
  std::string runtime_library() const;
  // Refuses a program that names a weight which is in neither file.
  void require_weights() const;
  // Those of its inputs that are tensors.
  std::vector<const pte::Tensor*> inputs() const;
  // For inputs of these shapes, or of the largest.
  Method import(const std::vector<Shape>& shapes = {}) const;
  // Only how it is called: the graph has its inputs, at their largest, and nothing else. It needs no kernel or backend.
  Method declaration() const;

 private:
  std::shared_ptr<const pte::Program> program_;
  const pte::Method* method_;
  LoadOptions options_;
  std::string path_, weights_path_;
};

}  // namespace ptec::inline runtime

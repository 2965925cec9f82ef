#pragma once

#include <memory>

#include "api/compile.h"
#include "runtime/array.h"

namespace ptec::inline api {

// How a model is called.
struct Signature {
  struct Port {
    std::string name;
    bool is_array;  // If not, the export fixed it to `literal`, whose first alternative is None.
    std::variant<std::monostate, bool, int64_t, double, std::string> literal;
    bool scalar;                 // It is a Python number that varies.
    std::optional<int> updates;  // An output that is the new value of this one of the input arrays.
  };
  std::vector<Port> inputs, outputs;
  std::string in_spec, out_spec;  // How they nest, in PyTorch's pytree form. A .pte need not have them.
};

// An export or a .pte, loaded on ptec's own engine or where LoadOptions::on says. State carries over from one call to
// the next.
class Model {
 public:
  // 0 threads means every CPU. The results do not depend on it.
  explicit Model(const std::string& path, const LoadOptions& options = {}, int threads = 0);
  // The model as compile() would quantize it. The engine rounds where the program does.
  static Model quantized(const std::string& path, const CompileOptions& options, int threads = 0);
  // Another instance, which shares this one's packed weights and starts from the initial state. An instance serves one
  // caller at a time, and different ones may run at once. On the stock runtime, each has its own process and weights.
  Model instance(int threads = 0) const;
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  // Takes the flattened inputs, by name, or in order if they are unnamed or called arr_0, arr_1, ...
  // Another dtype is converted if its values fit. Gives the flattened outputs, led by any inputs that were updated.
  // A program that takes RGB bytes also takes the floats that its export did.
  Arrays run(const Arrays& inputs);
  // The calls that files of arrays, pictures and sound make, and folders of them, as LoadOptions::samples says.
  std::vector<SampleCall> samples(const std::vector<std::string>& paths) const;
  // The arrays as run() would match and convert them, in the model's order.
  Arrays ordered(const Arrays& inputs) const;
  // Those stored in the export. Refuses if there are none.
  Arrays example_inputs() const;
  Signature signature() const;
  RanOn ran_on() const;

 private:
  struct Instance;
  explicit Model(Instance* instance);
  std::unique_ptr<Instance> instance_;
};

}  // namespace ptec::inline api

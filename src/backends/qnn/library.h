// The calls into Qualcomm's libraries. Only a worker process makes them, and it frees nothing as it ends.
#pragma once

#include "backends/qnn/compiler.h"
#include "backends/qnn/marshal.h"

namespace ptec::qnn {

// "2.51.0" from a build id such as "v2.51.0.260101". Refuses a release that we have not tested, unless `any_version`.
std::string accept_release(std::string_view build_id, bool any_version);

// Every failure is an Error with the library's reason.
class Library {
 public:
  explicit Library(Compiler::Options options);

  const std::string& version() const { return version_; }
  // A constant whose data is empty is taken as zeros.
  void validate(std::vector<Tensor> tensors, const std::vector<std::string>& data, Node node);

  // The steps of one context, in order.
  void begin_context(bool shares_weights);
  void begin_graph(const std::string& name);
  void add_tensor(Tensor tensor, ByteSpan data);
  void add_node(Node node);
  Estimate finalize();
  Bytes payload(int partition);  // The binary, behind its header.
  void end_context();

  // Loads one graph of a binary into the emulator, for good. The result has its inputs and outputs as they are listed.
  Graph load(const Bytes& binary, const std::string& name);
  // Runs the graph that was loaded `index`th, on data of the listed sizes.
  std::vector<Bytes> execute(size_t index, const std::vector<Bytes>& inputs);

 private:
  // What a binary says of itself.
  struct Contents {
    const abi::GraphInfo& graph(const std::string& name) const;
    std::shared_ptr<void> owner;
    const abi::BinaryInfo* info = nullptr;
  };
  struct LoadedGraph {
    Bytes binary;
    Contents contents;
    const abi::GraphInfo* info = nullptr;
    abi::Handle handle = nullptr;
  };
  struct OpenGraph {
    std::string name;
    abi::Handle handle = nullptr;
    std::deque<AbiTensor> tensors;
    std::deque<AbiNode> nodes;
  };

  void read_events(const uint64_t* ids, uint32_t count, Estimate& estimate) const;
  Contents contents_of(const Bytes& binary, std::string_view failure) const;
  void read_back(const Bytes& binary) const;

  Compiler::Options options_;
  const abi::Htp* htp_;
  std::string version_;
  abi::Handle log_ = nullptr, backend_ = nullptr, device_ = nullptr, context_ = nullptr;
  std::deque<OpenGraph> graphs_;
  std::vector<LoadedGraph> loaded_;
};

}  // namespace ptec::qnn

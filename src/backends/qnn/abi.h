// As much of the binary interface of QAIRT 2.47 to 2.51 on 64-bit Linux as ptec calls, in names of our own.
#pragma once

#include <cstdarg>
#include <cstddef>
#include <cstdint>

namespace ptec::qnn::abi {

using Handle = void*;
using Status = uint64_t;  // 0, or a code in the low 16 bits.
constexpr uint32_t undefined = 0x7FFFFFFF;

struct Version {
  uint32_t major, minor, patch;
};

struct ScaleOffset {
  float scale;
  int32_t offset;
};
struct Blocks {
  int32_t axis;
  const ScaleOffset* channels;
  uint32_t blocks_per_channel, multiplier_bits, storage;
  const uint8_t* multipliers;
};
struct Encoding {
  enum Form : uint32_t { whole = 0, per_axis = 1, narrow = 2, narrow_per_axis = 3, blocks = 5, none = undefined };
  struct PerAxis {
    int32_t axis;
    uint32_t count;
    const ScaleOffset* channels;
  };
  struct Narrow {
    uint32_t bits;
    ScaleOffset whole;
  };
  struct NarrowPerAxis {
    uint32_t bits;
    int32_t axis;
    uint32_t count;
    const float* scales;
    const int32_t* offsets;
  };
  uint32_t defined = undefined;  // Or 1.
  Form form = none;
  union {
    uint64_t zeros[4] = {};
    ScaleOffset as_whole;
    PerAxis as_per_axis;
    Narrow as_narrow;
    NarrowPerAxis as_narrow_per_axis;
    const Blocks* as_blocks;
  };
};

struct Tensor {
  alignas(8) uint32_t version = 2;
  alignas(8) uint32_t id = 0;  // Set by the library.
  const char* name = nullptr;
  uint32_t kind = 0, format = 0, type = 0;
  Encoding encoding;
  uint32_t rank = 0;
  const uint32_t* sizes = nullptr;
  uint32_t memory = 0;
  const void* data = nullptr;
  uint32_t data_size = 0;
  const void* dynamic_axes = nullptr;
  uint32_t sparse_layout = undefined;
  uint32_t zeros[3] = {};
};
static_assert(sizeof(Encoding) == 40 && sizeof(Tensor) == 144 && offsetof(Tensor, data) == 104);

struct Parameter {
  struct Scalar {
    uint32_t type;
    uint64_t bits;
  };
  uint32_t is_tensor = 0;
  const char* name = nullptr;
  union {
    Tensor tensor{};
    Scalar scalar;
  };
};

template <class T>
struct List {
  uint32_t count = 0;
  const T* items = nullptr;
  const T* begin() const { return items; }
  const T* end() const { return items + count; }
};

struct Op {
  uint32_t version = 1;
  const char *name = nullptr, *package = "qti.aisw", *type = nullptr;
  List<Parameter> parameters;
  List<Tensor> inputs, outputs;
};
static_assert(sizeof(Parameter) == 160 && sizeof(Op) == 80);

// An option of the HTP for a device, a context or a graph. Its true size and that of Config are not known.
struct Option {
  uint32_t words[32] = {};
};
struct Config {
  uint32_t custom = 0;
  const Option* option = nullptr;
  uint64_t zeros[14] = {};
};
using Configs = const Config* const*;  // Ends with a null.

struct Event {
  enum Type : uint32_t {
    cycles = 2006,
    inputs_read = 2011,
    spills_read = 2012,
    spills_written = 2013,
    outputs_written = 2016,
    unmodelled_ops = 2017
  };
  uint32_t type = 0, unit = 0;
  uint64_t value = 0;
  const char* name = nullptr;
  uint64_t zeros[13] = {};
};

enum LogLevel : uint32_t { errors = 1, information = 3 };
using Logger = void (*)(const char* format, uint32_t level, uint64_t time, va_list arguments);

// What libQnnHtp.so offers. The numbers are those of slots that we never call.
struct Htp {
  uint32_t backend_id;  // 6
  const char* name;
  Version version, backend_version;
  void* slot_0;
  Status (*create_backend)(Handle log, Configs, Handle* backend);
  void* slots_2_to_3[2];
  Status (*build_id)(const char** text);
  void* slots_5_to_6[2];
  Status (*validate)(Handle backend, Op);
  void* slot_8;
  Status (*create_context)(Handle backend, Handle device, Configs, Handle* context);
  void* slot_10;
  Status (*binary_size)(Handle context, uint64_t* size);
  Status (*binary)(Handle context, void* buffer, uint64_t size, uint64_t* written);
  Status (*load_context)(Handle backend, Handle device, Configs, const void* binary, uint64_t size, Handle* context,
                         Handle profile);
  Status (*free_context)(Handle context, Handle profile);
  Status (*create_graph)(Handle context, const char* name, Configs, Handle* graph);
  void* slots_16_to_17[2];
  Status (*add_node)(Handle graph, Op);
  Status (*finalize)(Handle graph, Handle profile, Handle signal);
  Status (*find_graph)(Handle context, const char* name, Handle* graph);
  Status (*execute)(Handle graph, const Tensor* inputs, uint32_t input_count, Tensor* outputs, uint32_t output_count,
                    Handle profile, Handle signal);
  void* slots_22_to_23[2];
  Status (*create_tensor)(Handle graph, Tensor*);
  Status (*create_log)(Logger, LogLevel, Handle* log);
  void* slots_26_to_27[2];
  Status (*create_profile)(Handle backend, uint32_t level, Handle* profile);
  void* slot_29;
  Status (*events)(Handle profile, const uint64_t** ids, uint32_t* count);
  Status (*events_under)(uint64_t id, const uint64_t** ids, uint32_t* count);
  Status (*event)(uint64_t id, Event*);
  void* slot_33;
  Status (*free_profile)(Handle profile);
  void* slots_35_to_39[5];
  Status (*create_device)(Handle log, Configs, Handle* device);
};
static_assert(offsetof(Htp, slot_0) == 40 && offsetof(Htp, create_device) == 40 + 40 * sizeof(void*));

struct GraphInfo {
  uint32_t version;  // 3
  const char* name;
  List<Tensor> inputs, outputs;
  uint64_t unread[5];
};
struct BinaryInfo {
  uint32_t version;  // 3
  uint64_t unread[11];
  List<GraphInfo> graphs;
  uint64_t unread_too[3];
  uint32_t soc_id;
};
static_assert(sizeof(GraphInfo) == 88 && offsetof(BinaryInfo, graphs) == 96 && offsetof(BinaryInfo, soc_id) == 136);

// What libQnnSystem.so offers.
struct System {
  uint32_t id;
  const char* name;
  Version version;
  Status (*create_reader)(Handle* reader);
  void* slot_1;
  Status (*read)(Handle reader, const void* binary, uint64_t size, const BinaryInfo** info);
  Status (*free_reader)(Handle reader);
};
static_assert(offsetof(System, create_reader) == 32);

// The type of each library's one entry point.
template <class Provider>
using ListProviders = Status (*)(const Provider* const** providers, uint32_t* count);

}  // namespace ptec::qnn::abi

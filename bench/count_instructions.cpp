// A qemu plugin that prints how many guest instructions have run at each of the runner's marks. For one guest thread.
// The few calls that it needs are declared here, as qemu's builds come without the header.
#include <cstdint>
#include <iostream>

using PluginId = uint64_t;
using OnSyscall = void(PluginId, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                       uint64_t, uint64_t);

extern "C" {
void qemu_plugin_register_vcpu_tb_trans_cb(PluginId, void (*)(PluginId, void*));
void qemu_plugin_register_vcpu_tb_exec_cb(void* block, void (*)(unsigned, void*), int flags, void* data);
void qemu_plugin_register_vcpu_syscall_cb(PluginId, OnSyscall*);
size_t qemu_plugin_tb_n_insns(const void* block);
extern const int qemu_plugin_version;
const int qemu_plugin_version = 2;
}

namespace {

constexpr int64_t getpid_on_aarch64 = 172;
constexpr uint32_t mark = 0x70746563;  // As in tests/stock/runner.cpp.

uint64_t instructions = 0;

void on_block(unsigned, void* length) { instructions += *static_cast<const size_t*>(length); }

// qemu holds on to the length for as long as it runs.
void on_translation(PluginId, void* block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_block, 0, new size_t(qemu_plugin_tb_n_insns(block)));
}

void on_syscall(PluginId, unsigned, int64_t number, uint64_t first, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                uint64_t, uint64_t) {
  if (number == getpid_on_aarch64 && static_cast<uint32_t>(first) == mark)
    std::cout << "instructions " << instructions << '\n' << std::flush;
}

}  // namespace

extern "C" int qemu_plugin_install(PluginId id, const void*, int, char**) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
  return 0;
}

// Loaded ahead of torch, this makes torch read the device name "cuda" as the CPU.
#include <dlfcn.h>
#include <unistd.h>

#include <stdexcept>
#include <string>

#define DEVICE_FROM_NAME "_ZN3c106DeviceC1ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"

extern "C" {
int has_started = 0;
int only_process = 0;  // If set, no other process can use CUDA.

void device_from_name(void* device, const std::string& name) __asm__(DEVICE_FROM_NAME);

void device_from_name(void* device, const std::string& name) {
  using Constructor = void (*)(void*, const std::string&);
  static auto real = (Constructor)dlsym(dlopen("libc10.so", RTLD_NOW | RTLD_NOLOAD), DEVICE_FROM_NAME);
  if (name.rfind("cuda", 0) != 0) return real(device, name);
  if (only_process && only_process != getpid())
    throw std::runtime_error("Cannot re-initialize CUDA in forked subprocess.");
  has_started = 1;
  real(device, "cpu");
}
}

// Opens the file of oneDNN's kernels, which lies in a folder beside the backend.
#include "onednn/kernels.hpp"

#include <dlfcn.h>

#include <filesystem>

namespace tenon::cpu {
namespace {

void* open_kernels() {
  Dl_info backend{};
  if (dladdr(reinterpret_cast<void*>(&open_kernels), &backend) == 0) {
    kit::failed("the backend cannot find its own file");
  }
  const std::filesystem::path file = std::filesystem::path(backend.dli_fname).parent_path() / "onednn/kernels.so";
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    kit::failed("the backend cannot load its oneDNN kernels: ", dlerror());
  }
  return library;
}

}  // namespace

std::unique_ptr<kit::Prepared> prepare_with_onednn(const char* symbol, const kit::Preparation& preparation) {
  static void* const library = open_kernels();
  auto* const prepare = reinterpret_cast<PrepareWithOnednn*>(dlsym(library, symbol));
  if (prepare == nullptr) {
    kit::failed("the backend's oneDNN kernels are of another build, and lack ", symbol);
  }
  std::unique_ptr<kit::Prepared> prepared;
  prepare(preparation, prepared);
  return prepared;
}

}  // namespace tenon::cpu

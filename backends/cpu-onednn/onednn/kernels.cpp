// Opens the file of oneDNN's kernels, which lies in a folder beside the backend.
#include "onednn/kernels.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <filesystem>

namespace tenon::cpu {
namespace {

// Loading oneDNN and making a primitive take locks that no fork handler can reach. A child that was forked meanwhile
// inherits them held, so it makes no more primitives.
std::atomic<int> threads_in_onednn = 0;
bool inherited_locks = false;
[[maybe_unused]] const int notes_locks =
    pthread_atfork(nullptr, nullptr, [] { inherited_locks = threads_in_onednn > 0; });

struct InOnednn {
  InOnednn() { ++threads_in_onednn; }
  ~InOnednn() { --threads_in_onednn; }
};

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
  if (inherited_locks) {
    kit::unsupported("the process was forked while another thread held oneDNN's locks");
  }
  const InOnednn within;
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

// Opens the table of oneDNN's functions, which lies in a folder beside the backend.
#include "onednn/library.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <new>

#include "tenon/kit/guard.hpp"

namespace tenon::cpu::onednn {
namespace {

/// oneDNN keeps the code of the primitives that were made last. Its own limit of 1024 lets a service whose sizes
/// never repeat hold hundreds of MiB.
constexpr int cached_primitives = 256;

std::atomic<int> locking_calls = 0;
bool inherited_locks = false;
[[maybe_unused]] const int notes_locks = pthread_atfork(nullptr, nullptr, [] { inherited_locks = locking_calls > 0; });

const Api* open_table() {
  Dl_info backend{};
  if (dladdr(reinterpret_cast<void*>(&open_table), &backend) == 0) {
    kit::failed("the backend cannot find its own file");
  }
  const std::filesystem::path file = std::filesystem::path(backend.dli_fname).parent_path() / "onednn/api.so";
  void* const module = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    kit::failed("the backend cannot load oneDNN: ", dlerror());
  }
  const auto* const table = static_cast<const Api*>(dlsym(module, "tenon_onednn_api"));
  if (table == nullptr || table->size != sizeof(Api)) {
    kit::failed(file.string(), " is of another build than the backend");
  }
  return table;
}

struct Library {
  Library() : table(open_table()) {
    if (table->create_engine(&engine, dnnl_cpu, 0) != dnnl_success) {
      kit::failed("oneDNN could not start its CPU engine");
    }
    if (std::getenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY") == nullptr) {
      table->set_cache_capacity(cached_primitives);
    }
  }

  const Api* table;
  /// Never freed: a runtime with static lifetime may still hold primitives at exit.
  dnnl_engine_t engine = nullptr;
};

const Library& library() {
  static std::atomic<const Library*> loaded = nullptr;
  if (loaded.load() == nullptr) {
    const LockingCall loading;
    static const Library only;
    loaded = &only;
  }
  return *loaded.load();
}

}  // namespace

const Api& api() { return *library().table; }

dnnl_engine_t engine() { return library().engine; }

void check(dnnl_status_t status, const char* action) {
  if (status == dnnl_out_of_memory) {
    throw std::bad_alloc();
  }
  if (status != dnnl_success) {
    kit::failed("oneDNN could not ", action, ": ", api().status_text(status));
  }
}

bool is_usable() { return !inherited_locks; }

LockingCall::LockingCall() {
  if (!is_usable()) {
    kit::unsupported("the process was forked while another thread held oneDNN's locks");
  }
  ++locking_calls;
}

LockingCall::~LockingCall() { --locking_calls; }

}  // namespace tenon::cpu::onednn

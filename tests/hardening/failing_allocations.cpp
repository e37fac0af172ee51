// Replaces `new`, `delete` and `mmap` for the whole process. They go on to functions that a sanitizer can still watch.
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <new>

#include "tests/hardening/failures.hpp"

// The linker sends this program's calls of posix_memalign to the wrapper.
extern "C" int __real_posix_memalign(void** memory, std::size_t alignment, std::size_t bytes);
extern "C" int __wrap_posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) {
  return tenon::testing::allocations.is_due() ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}

namespace {

constexpr std::align_val_t usual{alignof(std::max_align_t)};

constinit std::atomic<std::int64_t> live = 0;
constinit std::atomic<std::int64_t> mappings = 0;

template <typename Function>
Function* replaced(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void* take(std::size_t bytes, std::align_val_t alignment) noexcept {
  void* memory = nullptr;
  if (__wrap_posix_memalign(&memory, static_cast<std::size_t>(std::max(alignment, usual)), bytes) != 0) {
    return nullptr;
  }
  live.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

void* take_or_throw(std::size_t bytes, std::align_val_t alignment) {
  void* const memory = take(bytes, alignment);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

void give_back(void* memory) noexcept {
  live.fetch_sub(memory != nullptr ? 1 : 0, std::memory_order_relaxed);
  std::free(memory);
}

}  // namespace

std::int64_t tenon::testing::live_blocks() { return live; }
std::int64_t tenon::testing::live_mappings() { return mappings; }

// With 64-bit file offsets, this is the function that a call of mmap reaches.
void* mmap64(void* place, std::size_t bytes, int protection, int flags, int file, off64_t offset) noexcept {
  if (tenon::testing::allocations.is_due()) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  void* const memory = replaced<decltype(mmap64)>("mmap64")(place, bytes, protection, flags, file, offset);
  mappings += memory != MAP_FAILED ? 1 : 0;
  return memory;
}

int munmap(void* memory, std::size_t bytes) noexcept {
  --mappings;
  return replaced<decltype(munmap)>("munmap")(memory, bytes);
}

// A sanitizer has its own of each form, so none can be left to lead to another.
void* operator new(std::size_t bytes) { return take_or_throw(bytes, usual); }
void* operator new(std::size_t bytes, std::align_val_t alignment) { return take_or_throw(bytes, alignment); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return take(bytes, usual); }
void* operator new[](std::size_t bytes) { return take_or_throw(bytes, usual); }
void* operator new[](std::size_t bytes, std::align_val_t alignment) { return take_or_throw(bytes, alignment); }
void* operator new[](std::size_t bytes, const std::nothrow_t&) noexcept { return take(bytes, usual); }

void operator delete(void* memory) noexcept { give_back(memory); }
void operator delete(void* memory, std::size_t) noexcept { give_back(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { give_back(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { give_back(memory); }
void operator delete[](void* memory) noexcept { give_back(memory); }
void operator delete[](void* memory, std::size_t) noexcept { give_back(memory); }
void operator delete[](void* memory, std::align_val_t) noexcept { give_back(memory); }
void operator delete[](void* memory, std::size_t, std::align_val_t) noexcept { give_back(memory); }

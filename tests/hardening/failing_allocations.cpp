// Replaces `new` and `delete` for the whole process. They go on to malloc, which a sanitizer can still watch.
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

#include "core/os/host_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "shape_inference/fail.hpp"

namespace tenon {

std::shared_ptr<void> allocate_host_memory(std::size_t bytes) {
  constexpr std::size_t cache_line = 64;
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  const std::size_t lines = (std::max<std::size_t>(bytes, 1) + cache_line - 1) / cache_line;
  void* memory = nullptr;
  if (posix_memalign(&memory, bytes >= huge_page ? huge_page : cache_line, lines * cache_line) != 0) {
    failed("out of memory: {} bytes could not be allocated", bytes);
  }
  if (bytes >= huge_page) {
    // Only whole pages, so that the resident size does not grow. It is advice, and may be refused.
    madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
  return {memory, std::free};
}

}  // namespace tenon

#include "core/os/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

[[noreturn]] void refuse_shared_bytes(std::size_t bytes) {
  failed("out of memory: {} bytes could not be shared: {}", bytes, last_os_error());
}

/// The limit on files holds here too, and passing it would raise SIGXFSZ.
void require_within_file_limit(std::size_t bytes) {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    errno = EFBIG;
    refuse_shared_bytes(bytes);
  }
}

}  // namespace

SharedMemory::SharedMemory(std::size_t bytes) : descriptor_(memfd_create("tenon", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  if (!descriptor_.is_open() || fcntl(descriptor_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    failed("cannot make shared memory: {}", last_os_error());
  }
  grow_to(bytes);
}

void SharedMemory::grow_to(std::size_t bytes) const {
  require_within_file_limit(bytes);
  if (ftruncate(descriptor_.get(), static_cast<off_t>(bytes)) != 0) {
    refuse_shared_bytes(bytes);
  }
}

void SharedMemory::write(std::size_t offset, std::span<const std::byte> bytes) const {
  require_within_file_limit(offset + bytes.size());
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t written =
        pwrite(descriptor_.get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (written > 0) {
      done += static_cast<std::size_t>(written);
    } else if (errno != EINTR) {
      refuse_shared_bytes(bytes.size());
    }
  }
}

void SharedMemory::discard(std::size_t offset, std::size_t bytes) const noexcept {
  fallocate(descriptor_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(bytes));
}

std::shared_ptr<std::byte> SharedMemory::map(std::size_t offset, std::size_t bytes, Access access) const {
  const int protection = access == Access::write ? PROT_READ | PROT_WRITE : PROT_READ;
  void* start = mmap(nullptr, bytes, protection, MAP_SHARED, descriptor_.get(), static_cast<off_t>(offset));
  if (start == MAP_FAILED) {
    refuse_shared_bytes(bytes);
  }
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

}  // namespace tenon

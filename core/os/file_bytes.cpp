#include "core/os/file_bytes.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <vector>

#include "core/os/descriptor.hpp"
#include "core/os/processors.hpp"
#include "core/os/threads.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

constexpr std::size_t smallest_snapshot = std::size_t{1} << 20U;
/// A multiple of any page size, and worth a thread.
constexpr std::size_t snapshot_part_unit = std::size_t{4} << 20U;
constexpr std::size_t most_snapshot_parts = 8;

std::array<std::int64_t, 4> stamp_of(const struct stat& status) {
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

std::string read_to_end(int descriptor, std::size_t expected_size) {
  std::string contents(expected_size + 4096, '\0');
  for (std::size_t filled = 0;;) {
    contents.resize(filled < contents.size() ? contents.size() : 2 * filled);
    const ssize_t count = read(descriptor, &contents[filled], contents.size() - filled);
    if (count == 0) {
      contents.resize(filled);
      return contents;
    }
    if (count < 0 && errno != EINTR) {
      failed("cannot read the file: {}", last_os_error());
    }
    filled += std::max<ssize_t>(count, 0);
  }
}

/// Copies a range to the start of the target, inside the kernel, and leaves the holes of a sparse file as holes.
bool copy_range(int source, off_t begin, off_t end, int target) {
  for (off_t offset = begin; offset < end;) {
    offset = lseek(source, offset, SEEK_DATA);
    if (offset < 0 && errno != ENXIO) {
      return false;
    }
    if (offset < 0 || offset >= end) {
      break;
    }
    const off_t hole = std::min(end, lseek(source, offset, SEEK_HOLE));
    if (lseek(target, offset - begin, SEEK_SET) < 0 || sendfile(target, source, &offset, hole - offset) <= 0) {
      return false;
    }
  }
  return ftruncate(target, end - begin) == 0;
}

Descriptor unnamed_file_in(const char* folder) {
  return Descriptor(folder != nullptr ? open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600) : -1);
}

/// Maps a copy of a range of the source over that range of `mapping`.
bool map_copied_range(int source, std::size_t begin, std::size_t end, char* mapping) {
  // /tmp is often held in memory, and /var/tmp is not.
  const std::array<const char*, 3> folders{std::getenv("TMPDIR"), "/var/tmp", "/tmp"};
  return std::ranges::any_of(folders, [&](const char* folder) {
    const Descriptor copy = unnamed_file_in(folder);
    return copy.is_open() && copy_range(source, static_cast<off_t>(begin), static_cast<off_t>(end), copy.get()) &&
           mmap(mapping + begin, end - begin, PROT_READ, MAP_PRIVATE | MAP_FIXED, copy.get(), 0) != MAP_FAILED;
  });
}

/// Writes to one file take turns, so each thread copies its part to a file of its own.
bool map_copied_parts(int source, std::size_t size, char* mapping) {
  const std::size_t most_parts = std::min<std::size_t>(available_threads(), most_snapshot_parts);
  const std::size_t part = (size / most_parts / snapshot_part_unit + 1) * snapshot_part_unit;
  const auto copy_from = [=](std::size_t begin) {
    return map_copied_range(source, begin, std::min(size, begin + part), mapping);
  };
  std::vector<std::future<bool>> others;
  for (std::size_t begin = part; begin < size; begin += part) {
    const SignalBlock no_signals;
    others.push_back(std::async(copy_from, begin));
  }
  return copy_from(0) && std::ranges::all_of(others, &std::future<bool>::get);
}

}  // namespace

std::shared_ptr<const FileBytes> FileBytes::open(const std::filesystem::path& file, FileAccess access) {
  const Descriptor source(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!source.is_open() || fstat(source.get(), &status) != 0) {
    invalid("cannot open the file: {}", last_os_error());
  }
  if (S_ISDIR(status.st_mode)) {
    invalid("this is a folder, not a file");
  }
  const auto contents = std::make_shared<FileBytes>();
  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    contents->copy_ = read_to_end(source.get(), 0);
    return contents;
  }
  contents->path_ = std::filesystem::absolute(file);
  contents->stamp_ = stamp_of(status);
  const auto size = static_cast<std::size_t>(status.st_size);
  const bool is_mapped = (access == FileAccess::map && contents->map(source.get(), size)) ||
                         (access == FileAccess::snapshot && contents->map_copy(source.get(), size));
  if (!is_mapped) {
    lseek(source.get(), 0, SEEK_SET);
    contents->copy_ = read_to_end(source.get(), size);
  }
  if (fstat(source.get(), &status) != 0 || stamp_of(status) != contents->stamp_) {
    failed("the file was written to while it was being read");
  }
  return contents;
}

bool FileBytes::map(int descriptor, std::size_t size) {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) {
    return false;
  }
  mapping_ = static_cast<char*>(address);
  mapped_size_ = size;
  return true;
}

bool FileBytes::map_copy(int descriptor, std::size_t size) {
  // Writing past the limit on a file's size would raise a signal.
  if (rlimit limit{}; size < smallest_snapshot || getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) {
    return false;
  }
  // Btrfs, XFS and ZFS can share the blocks, which costs neither time nor room.
  if (const Descriptor clone = unnamed_file_in(path_.parent_path().c_str());
      clone.is_open() && ioctl(clone.get(), FICLONE, descriptor) == 0) {
    return map(clone.get(), size);
  }
  // The file's own mapping is never read. It only reserves the addresses.
  if (!map(descriptor, size) || map_copied_parts(descriptor, size, mapping_)) {
    return mapping_ != nullptr;
  }
  munmap(std::exchange(mapping_, nullptr), std::exchange(mapped_size_, 0));
  return false;
}

bool FileBytes::is_unchanged_on_disk() const {
  struct stat status{};
  return stat(path_.c_str(), &status) == 0 && stamp_of(status) == stamp_;
}

FileBytes::~FileBytes() {
  if (mapping_ != nullptr) {
    munmap(mapping_, mapped_size_);
  }
}

std::string_view FileBytes::bytes() const {
  return mapping_ != nullptr ? std::string_view(mapping_, mapped_size_) : std::string_view(copy_);
}

void FileBytes::evict(const std::byte* first, std::size_t bytes) const {
  // The same advice would wipe memory that no file backs, so the range is checked.
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(first) - reinterpret_cast<std::uintptr_t>(mapping_);
  if (offset >= mapped_size_ || bytes > mapped_size_ - offset) {
    return;
  }
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t begin = (offset + page - 1) / page * page;
  const std::size_t end = (offset + bytes) / page * page;
  if (begin < end) {
    madvise(mapping_ + begin, end - begin, MADV_DONTNEED);
  }
}

void FileBytes::evict_all() const { evict(reinterpret_cast<const std::byte*>(mapping_), mapped_size_); }

}  // namespace tenon

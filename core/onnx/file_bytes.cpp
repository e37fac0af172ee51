// Maps and reads files.
#include "core/onnx/file_bytes.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <system_error>

#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

struct CloseStream {
  void operator()(std::FILE* stream) const { static_cast<void>(std::fclose(stream)); }
};

std::string last_reason() { return std::generic_category().message(errno); }

std::string read_to_end(std::FILE* stream) {
  std::string contents;
  std::array<char, 16384> block{};
  while (std::feof(stream) == 0) {
    const std::size_t count = std::fread(block.data(), 1, block.size(), stream);
    if (std::ferror(stream) != 0) {
      failed("cannot read the file: {}", last_reason());
    }
    contents.append(block.data(), count);
  }
  return contents;
}

}  // namespace

std::shared_ptr<const FileBytes> FileBytes::open(const std::filesystem::path& file) {
  const std::unique_ptr<std::FILE, CloseStream> stream(std::fopen(file.c_str(), "rbe"));
  struct stat status{};
  if (!stream || fstat(fileno(stream.get()), &status) != 0) {
    invalid("cannot open the file: {}", last_reason());
  }
  if (S_ISDIR(status.st_mode)) {
    invalid("this is a folder, not a file");
  }
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    auto mapped = std::make_shared<FileBytes>();
    const auto size = static_cast<std::size_t>(status.st_size);
    void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(stream.get()), 0);
    if (address != MAP_FAILED) {
      mapped->mapping_ = static_cast<char*>(address);
      mapped->mapped_size_ = size;
      return mapped;
    }
    if (errno != ENODEV) {
      failed("cannot map the file's {} bytes: {}", size, last_reason());
    }
  }
  return std::make_shared<FileBytes>(read_to_end(stream.get()));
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

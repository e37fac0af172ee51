#include "core/os/file_writer.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cstdio>
#include <random>
#include <tuple>

#include "core/os/descriptor.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// Goes as far as the file system and the user's rights allow.
void copy_permissions(const char* from, const char* to) {
  struct stat status{};
  if (stat(from, &status) != 0) {
    return;
  }
  if (chown(to, status.st_uid, status.st_gid) != 0) {
    std::ignore = chown(to, static_cast<uid_t>(-1), status.st_gid);
  }
  constexpr const char* access_list = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  if (const ssize_t size = getxattr(from, access_list, list.data(), list.size()); size > 0) {
    setxattr(to, access_list, list.data(), size, 0);
  } else {
    removexattr(to, access_list);  // The draft may have inherited one from its folder.
  }
  chmod(to, status.st_mode & ACCESSPERMS);
}

}  // namespace

void write_file(const std::filesystem::path& file, std::span<const std::string_view> parts) {
  std::FILE* stream = std::fopen(file.c_str(), "wbe");
  if (stream == nullptr) {
    failed("cannot create the file: {}", last_os_error());
  }
  int reason = 0;
  for (const std::string_view part : parts) {
    if (!part.empty() && std::fwrite(part.data(), 1, part.size(), stream) != part.size()) {
      reason = errno;
      break;
    }
  }
  // A full disk may show only now.
  if (std::fclose(stream) != 0 && reason == 0) {
    reason = errno;
  }
  if (reason != 0) {
    failed("cannot write the file: {}", std::generic_category().message(reason));
  }
}

FileReplacement::FileReplacement(const std::filesystem::path& file, const std::filesystem::path& like)
    : target_(file), draft_(file) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::is_regular_file(file, ignored)) {
    like_ = target_ = fs::canonical(file, ignored);
  } else if (fs::exists(file, ignored)) {
    return;
  } else if (fs::is_regular_file(like, ignored)) {
    like_ = like;
  }
  std::random_device random;
  draft_ = target_.parent_path() / fmt::format(".tenon-{:08x}{:08x}.partial", random(), random());
  // The draft of a private file is private from the start.
  const Descriptor created(open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, like_.empty() ? 0666 : 0600));
  if (!created.is_open()) {
    failed("cannot create the file: {}", last_os_error());
  }
  is_pending_ = true;
}

void FileReplacement::commit() {
  if (!is_pending_) {
    return;
  }
  copy_permissions(like_.c_str(), draft_.c_str());
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) {
    failed("cannot write the file: {}", last_os_error());
  }
  is_pending_ = false;
}

void FileReplacement::discard() const noexcept {
  if (is_pending_) {
    unlink(draft_.c_str());
  }
}

}  // namespace tenon

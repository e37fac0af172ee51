// Writes and replaces files. An Error gives the reason but not the path.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <span>
#include <string_view>

namespace tenon {

/// Overwrites the file in place with the parts, in order.
void write_file(const std::filesystem::path& file, std::span<const std::string_view> parts);
inline void write_file(const std::filesystem::path& file, std::initializer_list<std::string_view> parts) {
  write_file(file, std::span(parts));
}

/// Replaces a file in one step: write to `draft`, which lies beside it, and then commit. Readers see the old file or
/// the whole new one. A link is followed, and a device or a pipe is its own draft.
class FileReplacement {
 public:
  /// The new file gets the mode, owner and access list of the old one. If there is none it gets those of `like`, and
  /// failing that the defaults.
  explicit FileReplacement(const std::filesystem::path& file, const std::filesystem::path& like = {});
  FileReplacement(const FileReplacement&) = delete;
  FileReplacement& operator=(const FileReplacement&) = delete;
  ~FileReplacement() { discard(); }

  const std::filesystem::path& draft() const { return draft_; }
  void commit();
  /// Removes a draft that was not committed. It is safe in a signal handler.
  void discard() const noexcept;

 private:
  std::filesystem::path target_;
  std::filesystem::path draft_;
  std::filesystem::path like_;
  bool is_pending_ = false;
};

}  // namespace tenon

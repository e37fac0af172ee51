// Output files that appear all together or not at all.
#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <memory>

#include "core/os/file_writer.hpp"

namespace tenon::cli {

/// Each file is written under a hidden name beside its place. There is one of these at a time.
class StagedFiles {
 public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  /// Removes what was not committed, with the folders that were made for it.
  ~StagedFiles();

  /// Makes the folder and those above it.
  void make_folder(const std::filesystem::path& folder);
  /// Has `write` fill the path that it is given, and puts `target` in front of its Error. A device or a
  /// pipe is written at once.
  void add(const std::filesystem::path& target, const std::function<void(const std::filesystem::path&)>& write);
  void commit();

  /// What the destructor does, in a way that is safe in a signal handler.
  static void discard_all() noexcept;

  struct Entry {
    std::filesystem::path path;
    std::unique_ptr<FileReplacement> file;  ///< Null for a folder that was made.
    const Entry* previous = nullptr;
  };

 private:
  void remember(std::filesystem::path path, std::unique_ptr<FileReplacement> file);

  std::deque<Entry> entries_;
};

}  // namespace tenon::cli

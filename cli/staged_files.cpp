// Writes files under hidden names, and renames or removes them.
#include "cli/staged_files.hpp"

#include <unistd.h>

#include <atomic>
#include <system_error>
#include <utility>

#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

/// A list from newest to oldest, so that a folder comes after its files.
constinit std::atomic<const StagedFiles::Entry*> newest_entry = nullptr;

}  // namespace

StagedFiles::~StagedFiles() { discard_all(); }

void StagedFiles::discard_all() noexcept {
  for (const Entry* entry = newest_entry.exchange(nullptr); entry != nullptr; entry = entry->previous) {
    if (entry->file) {
      entry->file->discard();
    } else {
      rmdir(entry->path.c_str());
    }
  }
}

void StagedFiles::remember(fs::path path, std::unique_ptr<FileReplacement> file) {
  entries_.push_back({std::move(path), std::move(file), newest_entry});
  newest_entry = &entries_.back();
}

void StagedFiles::make_folder(const fs::path& folder) {
  fs::path partial;
  for (const fs::path& part : folder) {
    partial /= part;
    std::error_code fault;
    if (fs::is_directory(partial, fault)) {
      continue;
    }
    if (fs::create_directory(partial, fault)) {
      remember(partial, nullptr);
    } else if (fault) {
      failed("cannot make the folder {}: {}", partial.string(), fault.message());
    }
  }
}

void StagedFiles::add(const fs::path& target, const std::function<void(const fs::path&)>& write) {
  make_folder(target.parent_path());
  try {
    remember(target, std::make_unique<FileReplacement>(target));
    write(entries_.back().file->draft());
  } catch (const Error& fault) {
    throw located(target.string(), fault);
  }
}

void StagedFiles::commit() {
  for (Entry& entry : entries_) {
    try {
      if (entry.file) {
        entry.file->commit();
      }
    } catch (const Error& fault) {
      // Some new results among the old ones would pass for a whole set.
      for (const Entry* earlier = entry.previous; earlier != nullptr; earlier = earlier->previous) {
        if (std::error_code ignored; fs::is_regular_file(earlier->path, ignored)) {
          fs::remove(earlier->path, ignored);
        }
      }
      throw located(entry.path.string(), fault);
    }
  }
  newest_entry = nullptr;
}

}  // namespace tenon::cli

// Writes files under hidden names, and renames or removes them.
#include "tools/staged_files.hpp"

#include <unistd.h>

#include <atomic>
#include <system_error>
#include <utility>

#include "shape_inference/fail.hpp"

namespace tenon::tools {
namespace {

namespace fs = std::filesystem;

/// A list from newest to oldest, so that a folder comes after its files.
constinit std::atomic<const StagedFiles::Entry*> newest_entry = nullptr;

}  // namespace

StagedFiles::~StagedFiles() { discard_all(); }

void StagedFiles::discard_all() noexcept {
  for (const Entry* entry = newest_entry.exchange(nullptr); entry != nullptr; entry = entry->previous) {
    if (entry->target.empty()) {
      rmdir(entry->made.c_str());
    } else {
      unlink(entry->made.c_str());
    }
  }
}

void StagedFiles::remember(fs::path made, fs::path target) {
  entries_.push_back({std::move(made), std::move(target), newest_entry});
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
      remember(partial, {});
    } else if (fault) {
      failed("cannot make the folder {}: {}", partial.string(), fault.message());
    }
  }
}

void StagedFiles::add(const fs::path& target, const std::function<void(const fs::path&)>& write) {
  make_folder(target.parent_path());
  try {
    std::error_code ignored;
    const fs::file_status status = fs::status(target, ignored);
    if (fs::exists(status) && !fs::is_regular_file(status)) {
      write(target);
      return;
    }
    const fs::path place = fs::exists(status) ? fs::canonical(target) : target;
    remember(place.parent_path() / fmt::format(".tenon-{}-{}.partial", getpid(), entries_.size()), place);
    write(entries_.back().made);
  } catch (const Error& fault) {
    throw located(target.string(), fault);
  }
}

void StagedFiles::commit() {
  for (Entry& entry : entries_) {
    if (entry.target.empty()) {
      continue;
    }
    std::error_code fault;
    fs::rename(entry.made, entry.target, fault);
    if (fault) {
      for (const Entry* earlier = entry.previous; earlier != nullptr; earlier = earlier->previous) {
        unlink(earlier->target.c_str());
      }
      failed("{}: cannot write the file: {}", entry.target.string(), fault.message());
    }
  }
  newest_entry = nullptr;
}

}  // namespace tenon::tools

#include "core/os/shipped_libraries.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <memory>
#include <sstream>

#include "core/os/elf_file.hpp"

namespace tenon {
namespace {

using Folders = std::vector<std::filesystem::path>;

/// The entries of the dynamic section that hold text, by their tags.
std::multimap<std::int64_t, std::string> dynamic_texts(const std::filesystem::path& file) {
  std::error_code unknown;
  std::ifstream stream(std::filesystem::is_regular_file(file, unknown) ? file : "", std::ios::binary);
  FileHeader header{};
  if (!read_at(stream, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return {};
  }
  std::vector<SegmentHeader> segments(header.e_phnum);
  std::vector<ElfW(Dyn)> entries;
  for (std::size_t index = 0; index < segments.size(); ++index) {
    SegmentHeader& segment = segments[index];
    read_at(stream, header.e_phoff + (index * sizeof segment), segment);
    for (ElfW(Dyn) entry{}; segment.p_type == PT_DYNAMIC && entries.size() < segment.p_filesz / sizeof entry &&
                            read_at(stream, segment.p_offset + (entries.size() * sizeof entry), entry) &&
                            entry.d_tag != DT_NULL;) {
      entries.push_back(entry);
    }
  }
  const auto table = std::ranges::find(entries, DT_STRTAB, &ElfW(Dyn)::d_tag);
  const auto holder = std::ranges::find_if(segments, [&](const SegmentHeader& segment) {
    return table != entries.end() && segment.p_type == PT_LOAD &&
           table->d_un.d_ptr - segment.p_vaddr < segment.p_filesz;
  });
  std::multimap<std::int64_t, std::string> texts;
  for (const ElfW(Dyn) & entry : entries) {
    if (holder != segments.end() &&
        (entry.d_tag == DT_NEEDED || entry.d_tag == DT_RPATH || entry.d_tag == DT_RUNPATH)) {
      stream.seekg(
          static_cast<std::streamoff>(table->d_un.d_ptr - holder->p_vaddr + holder->p_offset + entry.d_un.d_val));
      std::getline(stream, texts.emplace(entry.d_tag, "")->second, '\0');
    }
  }
  return texts;
}

Folders folders_in(const std::string& run_path, const std::filesystem::path& origin) {
  Folders folders;
  std::istringstream list(run_path);
  for (std::string folder; std::getline(list, folder, ':');) {
    for (const std::string_view variable : {"$ORIGIN", "${ORIGIN}"}) {
      folder = folder.starts_with(variable) ? origin.string() + folder.substr(variable.size()) : folder;
    }
    folders.emplace_back(folder);
  }
  return folders;
}

/// An RPATH also serves what its library needs in turn, and a RUNPATH does not.
void add_shipped(const std::filesystem::path& file, Folders inherited,
                 std::map<std::string, std::filesystem::path>& shipped) {
  const std::multimap<std::int64_t, std::string> texts = dynamic_texts(file);
  Folders folders = inherited;
  if (const auto run_path = texts.find(DT_RUNPATH); run_path != texts.end()) {
    folders = folders_in(run_path->second, file.parent_path());
  } else if (const auto old_path = texts.find(DT_RPATH); old_path != texts.end()) {
    folders = folders_in(old_path->second, file.parent_path());
    folders.insert(folders.end(), inherited.begin(), inherited.end());
    inherited = folders;
  }
  for (auto [need, end] = texts.equal_range(DT_NEEDED); need != end; ++need) {
    const std::string& soname = need->second;
    std::error_code unknown;
    const auto home = std::ranges::find_if(
        folders, [&](const auto& folder) { return std::filesystem::is_regular_file(folder / soname, unknown); });
    if (home != folders.end() && shipped.try_emplace(soname, *home / soname).second) {
      add_shipped(*home / soname, inherited, shipped);
    }
  }
}

/// Empty if none is loaded.
std::filesystem::path loaded_under(const std::string& soname) {
  const std::unique_ptr<void, int (*)(void*)> handle(dlopen(soname.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose);
  const link_map* module = nullptr;
  return handle && dlinfo(handle.get(), RTLD_DI_LINKMAP, &module) == 0 ? module->l_name : "";
}

/// A file that cannot be read any more is given the benefit of the doubt.
bool differ(const std::filesystem::path& left, const std::filesystem::path& right) {
  std::error_code unknown;
  if (std::filesystem::equivalent(left, right, unknown) || !std::filesystem::exists(right, unknown)) {
    return false;
  }
  using Bytes = std::istreambuf_iterator<char>;
  std::ifstream first(left, std::ios::binary);
  std::ifstream second(right, std::ios::binary);
  return !std::equal(Bytes(first), Bytes(), Bytes(second), Bytes());
}

}  // namespace

std::map<std::string, std::filesystem::path> shipped_libraries(const std::filesystem::path& file) {
  std::map<std::string, std::filesystem::path> shipped;
  add_shipped(file, {}, shipped);
  return shipped;
}

std::vector<SonameClash> soname_clashes(const std::filesystem::path& file) {
  std::vector<SonameClash> clashes;
  for (const auto& [soname, shipped] : shipped_libraries(file)) {
    // The compiler's own libraries have versioned symbols, so the loader itself refuses one that will not do.
    const bool is_checked = soname.starts_with("libstdc++.") || soname.starts_with("libgcc_s.");
    if (std::filesystem::path loaded = loaded_under(soname); !is_checked && differ(shipped, loaded)) {
      clashes.push_back({soname, shipped.lexically_normal(), loaded.lexically_normal()});
    }
  }
  return clashes;
}

}  // namespace tenon

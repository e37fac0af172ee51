// Tells apart the reasons why a file is no plugin, which the dynamic loader runs together.
#include "core/loader/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "core/loader/abi_tables.hpp"
#include "core/loader/search_path.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

using FileHeader = ElfW(Ehdr);
using SegmentHeader = ElfW(Phdr);

template <typename Header>
bool read_at(std::ifstream& stream, std::uint64_t offset, Header& header) {
  stream.seekg(static_cast<std::streamoff>(offset));
  return static_cast<bool>(stream.read(reinterpret_cast<char*>(&header), sizeof header));
}

const FileHeader& own_header() {
  Dl_info module{};
  if (dladdr(reinterpret_cast<const void*>(&open_library), &module) == 0) {
    failed("plugins cannot be loaded into a statically linked program");
  }
  return *static_cast<const FileHeader*>(module.dli_fbase);
}

/// The dynamic loader crashes on a file that was cut short, and calls one for another processor missing.
void check_file(const std::filesystem::path& file) {
  std::error_code fault;
  const std::filesystem::file_status status = std::filesystem::status(file, fault);
  if (status.type() == std::filesystem::file_type::not_found) {
    invalid("there is no such file");
  }
  if (!fault && !std::filesystem::is_regular_file(status)) {
    invalid("it is not a shared library, nor even a regular file");
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    invalid("it cannot be read: {}", std::generic_category().message(errno));
  }
  FileHeader header{};
  if (!read_at(stream, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_type != ET_DYN) {
    invalid("it is not a shared library");
  }
  const FileHeader& own = own_header();
  if (header.e_ident[EI_CLASS] != own.e_ident[EI_CLASS] || header.e_machine != own.e_machine) {
    unsupported("it was built for another processor (ELF machine {}, and this is {})", header.e_machine, own.e_machine);
  }
  const std::uintmax_t bytes = std::filesystem::file_size(file, fault);
  for (std::uint64_t index = 0; index < header.e_phnum; ++index) {
    SegmentHeader segment{};
    if (!read_at(stream, header.e_phoff + (index * sizeof segment), segment) || segment.p_filesz > bytes ||
        (segment.p_filesz > 0 && segment.p_offset > bytes - segment.p_filesz)) {
      invalid("the library is cut short, at {} bytes", bytes);
    }
  }
}

[[noreturn]] void explain_dlopen(const std::string& file, std::string_view reason) {
  if (reason.starts_with(file + ": ")) {
    reason.remove_prefix(file.size() + 2);
  } else if (const std::size_t end = reason.find(": cannot open shared object"); end != std::string_view::npos) {
    failed("it depends on {}, which was not found", reason.substr(0, end));
  }
  constexpr std::string_view undefined = "undefined symbol: ";
  if (reason.starts_with(undefined)) {
    failed("it uses the symbol {}, which none of its dependencies defines", reason.substr(undefined.size()));
  }
  failed("the dynamic loader refuses it: {}", reason);
}

const tenon_plugin* shake_hands(decltype(&tenon_plugin_entry) entry) {
  tenon_handshake handshake{.host_major = TENON_ABI_MAJOR, .host_minor = TENON_ABI_MINOR};
  try {
    call_plugin([&](tenon_error* error) { return entry(&handshake, error); });
  } catch (const Error& fault) {
    throw located(fmt::format("it refuses this host, which has ABI {}.{}", TENON_ABI_MAJOR, TENON_ABI_MINOR), fault);
  }
  if (handshake.plugin_major != TENON_ABI_MAJOR) {
    unsupported("it was built for ABI {}.{}, and this host has ABI {}.{}", handshake.plugin_major,
                handshake.plugin_minor, TENON_ABI_MAJOR, TENON_ABI_MINOR);
  }
  if (handshake.oldest_host_minor > TENON_ABI_MINOR) {
    unsupported("it needs a host with ABI {0}.{1} or later, and this host has ABI {0}.{2}", TENON_ABI_MAJOR,
                handshake.oldest_host_minor, TENON_ABI_MINOR);
  }
  return handshake.plugin;
}

}  // namespace

Library open_library(const std::filesystem::path& file) {
  check_file(file);
  Library library;
  library.handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library.handle == nullptr) {
    explain_dlopen(file.string(), text_from_abi(dlerror()));
  }
  void* entry = dlsym(library.handle, "tenon_plugin_entry");
  if (entry == nullptr) {
    invalid("it does not export tenon_plugin_entry, so it is no Tenon plugin");
  }
  const tenon_plugin* table = shake_hands(reinterpret_cast<decltype(&tenon_plugin_entry)>(entry));
  library.plugin = copy_table("tenon_plugin", table, &tenon_plugin::init);
  require_slots("tenon_plugin", {{"name", library.plugin.name}, {"init", library.plugin.init}});
  if (!is_plugin_name(library.plugin.name)) {
    invalid("its name must be made of letters, digits, - and _, got \"{}\"", library.plugin.name);
  }
  return library;
}

}  // namespace tenon

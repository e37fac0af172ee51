// Tells apart the reasons why a file cannot be opened, which the dynamic loader runs together.
#include "core/os/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstring>
#include <fstream>
#include <string_view>

#include "core/os/descriptor.hpp"
#include "core/os/elf_file.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

const FileHeader& own_header() {
  Dl_info module{};
  if (dladdr(reinterpret_cast<const void*>(&open_shared_library), &module) == 0) {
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
    invalid("it cannot be read: {}", last_os_error());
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

}  // namespace

void* open_shared_library(const std::filesystem::path& file) {
  check_file(file);
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const char* reason = dlerror();
    explain_dlopen(file.string(), reason != nullptr ? reason : "");
  }
  return handle;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::filesystem::path install_folder() {
  namespace fs = std::filesystem;
  Dl_info symbol{};
  void* module = nullptr;
  if (dladdr1(reinterpret_cast<const void*>(&find_symbol), &symbol, &module, RTLD_DL_LINKMAP) == 0) {
    return {};
  }
  if (*static_cast<const link_map*>(module)->l_name == '\0') {
    std::error_code fault;
    const fs::path program = fs::read_symlink("/proc/self/exe", fault);
    if (program.filename() == worker_program) {
      return program.parent_path();
    }
    return fault ? fs::path() : program.parent_path().parent_path() / "lib" / "tenon";
  }
  // Unlike the library's name, its origin stays right when the working directory changes.
  std::array<char, PATH_MAX> origin{};
  if (dlinfo(module, RTLD_DI_ORIGIN, origin.data()) != 0) {
    return {};
  }
  // The Python extension lies beside lib/, and libtenon inside it.
  const fs::path beside = fs::path(origin.data()) / "lib" / "tenon";
  std::error_code fault;
  return fs::is_directory(beside, fault) ? beside : fs::path(origin.data()) / "tenon";
}

}  // namespace tenon

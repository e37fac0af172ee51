#include "cli/plugin_check/contract.hpp"

#include <elf.h>
#include <fmt/ranges.h>

#include <cstring>

#include "core/loader/abi_tables.hpp"
#include "core/loader/library.hpp"
#include "core/os/file_bytes.hpp"
#include "core/os/shared_library.hpp"

namespace tenon::cli {
namespace {

constexpr std::string_view entry_name = "tenon_plugin_entry";

/// The dynamic symbols of a 64-bit ELF file.
class SymbolTableReader {
 public:
  explicit SymbolTableReader(const std::filesystem::path& file) : bytes_(FileBytes::open(file)->bytes()) {}

  template <typename Visit>
  void for_each(const Visit& visit) const {
    const auto header = at<Elf64_Ehdr>(0);
    const auto section = [&](std::size_t index) { return at<Elf64_Shdr>(header.e_shoff + index * sizeof(Elf64_Shdr)); };
    for (std::size_t index = 0; index < header.e_shnum; ++index) {
      const Elf64_Shdr table = section(index);
      for (std::size_t offset = 0; table.sh_type == SHT_DYNSYM && offset < table.sh_size; offset += sizeof(Elf64_Sym)) {
        const auto symbol = at<Elf64_Sym>(table.sh_offset + offset);
        visit(symbol, std::string_view(&bytes_.at(section(table.sh_link).sh_offset + symbol.st_name)));
      }
    }
  }

 private:
  template <typename T>
  T at(std::size_t offset) const {
    if (offset > bytes_.size() || bytes_.size() - offset < sizeof(T)) {
      invalid("its symbol table cannot be read");
    }
    T value{};
    std::memcpy(&value, &bytes_[offset], sizeof value);
    return value;
  }

  std::string bytes_;
};

}  // namespace

void check_symbols(const std::filesystem::path& file) {
  constexpr std::size_t most_shown = 4;
  std::vector<std::string> extra;
  SymbolTableReader(file).for_each([&](const Elf64_Sym& symbol, std::string_view name) {
    if (symbol.st_shndx == SHN_UNDEF && (name.starts_with("tenon_") || name.find("5tenon") != std::string_view::npos)) {
      invalid("it imports {}, but a plugin reaches the host through its tables alone", name);
    }
    // Linkers add a few symbols with no type, which mark the ends of sections or name versions.
    const bool is_marker =
        ELF64_ST_TYPE(symbol.st_info) == STT_NOTYPE || symbol.st_shndx == SHN_ABS || name == "_init" || name == "_fini";
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && !is_marker &&
        name != entry_name) {
      extra.emplace_back(name);
    }
  });
  if (!extra.empty()) {
    invalid("it exports {} more than {}, such as {}; link it with the version script of tenon-sdk", extra.size(),
            entry_name, fmt::join(std::span(extra).first(std::min(extra.size(), most_shown)), ", "));
  }
}

void check_handshake(const std::filesystem::path& file) {
  const auto entry = reinterpret_cast<decltype(&tenon_plugin_entry)>(
      find_symbol(open_library(file).handle, std::string(entry_name).c_str()));
  const auto greet = [&](std::uint32_t major, std::uint32_t minor) {
    tenon_handshake handshake{major, minor};
    call_plugin([&](tenon_error* error) { return entry(&handshake, error); });
    return handshake;
  };
  const tenon_handshake today = greet(TENON_ABI_MAJOR, TENON_ABI_MINOR);
  try {
    const tenon_handshake later = greet(TENON_ABI_MAJOR, TENON_ABI_MINOR + 100);
    if (later.plugin_major != today.plugin_major || later.plugin == nullptr) {
      invalid("it gives no table of this major version");
    }
  } catch (const Error& fault) {
    throw located("a host of a later minor version must be served", fault);
  }
  if (today.oldest_host_minor > today.plugin_minor) {
    invalid("it asks for a host of minor version {}, but was built for {}", today.oldest_host_minor,
            today.plugin_minor);
  }
}

}  // namespace tenon::cli

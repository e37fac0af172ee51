// Reads the headers of an ELF file of this machine's class, for the sources of this folder.
#pragma once

#include <link.h>

#include <cstdint>
#include <fstream>

namespace tenon {

using FileHeader = ElfW(Ehdr);
using SegmentHeader = ElfW(Phdr);

template <typename Header>
bool read_at(std::ifstream& stream, std::uint64_t offset, Header& header) {
  stream.seekg(static_cast<std::streamoff>(offset));
  return static_cast<bool>(stream.read(reinterpret_cast<char*>(&header), sizeof header));
}

}  // namespace tenon

// Writes files through stdio.
#include "core/files/file_writer.hpp"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "shape_inference/fail.hpp"

namespace tenon {

void write_file(const std::filesystem::path& file, std::span<const std::string_view> parts) {
  std::FILE* stream = std::fopen(file.c_str(), "wbe");
  if (stream == nullptr) {
    failed("cannot create the file: {}", std::generic_category().message(errno));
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

}  // namespace tenon

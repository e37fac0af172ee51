// For a compiler that reads its model from a file, and writes its result to one.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

#include "tenon/kit/regions.hpp"

namespace tenon::kit {

/// A new folder under TMPDIR that only this user can read. It is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder() : path_((std::filesystem::temp_directory_path() / "tenon-XXXXXX").string()) {
    if (mkdtemp(path_.data()) == nullptr) {
      failed("the folder ", path_, " cannot be made: ", std::generic_category().message(errno));
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// Saves a region of any size. Its larger weights go beside the model, under its name and ".data".
inline void save_onnx(Node region, const std::filesystem::path& file) {
  const std::filesystem::path data_file = file.string() + ".data";
  std::ofstream model(file, std::ios::binary);
  std::ofstream data(data_file, std::ios::binary);
  const auto sink = [](std::ofstream& stream) {
    return
        [&stream](const char* bytes, std::size_t count) { stream.write(bytes, static_cast<std::streamsize>(count)); };
  };
  write_onnx(region, sink(model), data_file.filename().string(), sink(data));
  model.close();
  data.close();
  if (!model || !data) {
    failed((model ? data_file : file).string(), " cannot be written: ", std::generic_category().message(errno));
  }
}

inline std::vector<std::byte> read_file(const std::filesystem::path& file) {
  std::vector<std::byte> bytes(std::filesystem::file_size(file));
  if (!std::ifstream(file, std::ios::binary)
           .read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()))) {
    failed(file.string(), " cannot be read");
  }
  return bytes;
}

}  // namespace tenon::kit

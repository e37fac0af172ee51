// The entry point of every test program. It lets tests load the built backends and plugins by name.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>
#include <system_error>

#include "tests/support/build_tree.hpp"

namespace {

std::string built_plugin_folders() {
  std::set<std::string> folders;
  for (const char* top : {"backends", "plugins", "samples"}) {
    std::error_code missing;
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(tenon::testing::build_tree() / top, missing)) {
      if (entry.path().extension() == ".so") {
        folders.insert(entry.path().parent_path());
      }
    }
  }
  std::string path;
  for (const std::string& folder : folders) {
    path += (path.empty() ? "" : ":") + folder;
  }
  return path;
}

}  // namespace

int main(int argc, char** argv) {
  setenv("TENON_PLUGIN_PATH", built_plugin_folders().c_str(), 1);
  return doctest::Context(argc, argv).run();
}

// The header of a .npy file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon {

struct NpyHeader {
  std::string descr;  ///< NumPy's code for the element type, as in "<f4".
  bool is_fortran_order = false;
  std::vector<std::int64_t> shape;

  /// Takes the header off the front of a file's bytes, which leaves the elements.
  static NpyHeader take_from(std::string_view& bytes);
  std::string encode() const;
};

}  // namespace tenon

// Reading and writing .npy files. The tests of the `tenon` program hold both against NumPy itself.
#include <string>
#include <utility>
#include <vector>

#include "tenon/tensor_files.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& header, const std::string& elements) {
  return "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + elements;
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& elements) {
  return npy("{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + "}", elements);
}

TEST_CASE("headers as other writers spell them") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {npy(">i2", "(2L,)", "\x01\0\xff\xfe"s), "int16[2] {256, -2}"},
      {npy("u1", "()", "\x07"), "uint8 {7}"},
      {npy("|b1", "(2,)", "\x02\0"s), "bool[2] {1, 0}"},
      {npy("<f4", "(3, 0)", ""), "float[3, 0] {}"},
      {npy("|S2", "(2,)", "abc\0"s), R"(string[2] {"ab", "c"})"},
      {npy(R"({"shape":(2,1,3),"fortran_order":True,"descr":"|i1"})", "\1\2\3\4\5\6"),
       "int8[2, 1, 3] {1, 3, 5, 2, 4, 6}"},
  };
  const ScratchFolder folder;
  for (const auto& [bytes, expected] : cases) {
    CHECK(difference(read_npy(folder.write("a.npy", bytes)), tensor(expected)) == "");
  }
}

TEST_CASE("faulty files are refused with the cause") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "a.npy: the file is not a NumPy array: it is empty"},
      {"PK\x03\x04", ".npz"},
      {"\x93NUMPY\x04\0"s, "format 4"},
      {npy("<f4", "(2,)", "").substr(0, 20), "ends inside its header"},
      {npy("<f4", "(2,)", "1234567"), "truncated"},
      {npy("<f4", "(1099511627776,)", ""), "truncated"},
      {npy("<f4", "(1,)", "12345"), "must hold one array"},
      {npy("<f4", "(-1,)", ""), "negative"},
      {npy("<f4", "(99999999999999999999,)", ""), "expected a size"},
      {npy("<f4", "(1 1)", "1234"), "damaged"},
      {npy("|O", "(1,)", ""), "pickled"},
      {npy("<V2", "(1,)", "12"), "bfloat16"},
      {npy("<U0", "(1099511627776,)", ""), "not supported"},
      {npy("<U1", "(1,)", "\xff\xff\xff\xff"), "not a Unicode character"},
      {npy("{'descr': [('a', '<f4')]}", ""), "structured"},
      {npy("{'descr': '<f4', 'shape': ()}", "1234"), "fortran_order"},
  };
  const ScratchFolder folder;
  for (const auto& row : cases) {
    CHECK_ERROR(row.second, read_npy(folder.write("a.npy", row.first)));
  }
}

TEST_CASE("tensors come back as they were written, and the rest are refused") {
  const ScratchFolder folder;
  const auto file = folder.path() / "a.npy";
  for (const char* text : {"float16[2] {1, -2}", "int64 {5}", "bool[0] {}", "string[2] {\"\", \"caf\xc3\xa9\"}"}) {
    write_npy(file, tensor(text));
    CHECK(difference(read_npy(file), tensor(text)) == "");
  }
  CHECK_ERROR("NumPy has no bfloat16", write_npy(file, tensor("bfloat16 {1}")));
  CHECK_ERROR("not UTF-8", write_npy(file, Tensor::from_strings({1}, {"\xff"})));
  CHECK_ERROR("a.npy: cannot create", write_npy(folder.path() / "missing/a.npy", tensor("float {1}")));
}

}  // namespace
}  // namespace tenon::testing

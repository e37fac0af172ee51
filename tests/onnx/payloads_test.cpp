// The elements of initializers: in typed fields, sparse, mapped, and in external files.
#include <filesystem>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "tests/onnx/imported.hpp"
#include "tests/onnx/wire.hpp"
#include "tests/support/scratch_folder.hpp"

namespace tenon::testing::wire {
namespace {

namespace fs = std::filesystem;

ConstantPtr output_of(const Graph& graph) { return graph.type(graph.outputs[0]).constant; }

ConstantPtr from_bytes(const std::string& bytes) { return output_of(import_onnx_bytes(bytes, built_in_operators())); }

ConstantPtr from_file(const fs::path& file, FileAccess access = FileAccess::snapshot) {
  ModelFiles files{access};
  return output_of(import_onnx(file, built_in_operators(), {}, files));
}

std::string bytes_of(const Constant& constant) {
  return {reinterpret_cast<const char*>(constant.unaligned_data()), constant.byte_size()};
}

/// An int8[4] that lies in another file.
std::string external_model(const std::vector<std::pair<std::string, std::string>>& entries) {
  std::string fields = number(14, 1);
  for (const auto& [key, value] : entries) {
    fields += nested(13, nested(1, key) + nested(2, value));
  }
  return model_of_initializer(tensor(DType::int8, {4}, fields));
}

std::string sparse_model(const std::vector<std::int64_t>& index_shape, const std::vector<std::int64_t>& indices,
                         const std::vector<std::int64_t>& shape) {
  const std::string values = tensor(DType::int32, {2}, numbers(int32_data, {7, 9}));
  return model(nested(15, nested(1, values) +
                              nested(2, tensor(DType::int64, index_shape, numbers(int64_data, indices))) +
                              numbers(3, shape)));
}

TEST_CASE("typed fields give the same bytes as raw data") {
  struct Row {
    DType dtype;
    std::int64_t count;
    std::string field;
    std::string expected;
  };
  const std::vector<Row> rows{
      {DType::float32, 2, nested(float_data, raw<float>({1.5, -2})), raw<float>({1.5, -2})},
      {DType::complex64, 1, nested(float_data, raw<float>({1.5, -2})), raw<float>({1.5, -2})},
      {DType::float64, 1, nested(double_data, raw<double>({0.1})), raw<double>({0.1})},
      {DType::int8, 2, numbers(int32_data, {-128, 127}), "\x80\x7f"},
      {DType::uint16, 2, numbers(int32_data, {65535, 258}), "\xff\xff\x02\x01"},
      {DType::float16, 1, numbers(int32_data, {0xBC01}), "\x01\xbc"},
      {DType::float8_e5m2, 1, numbers(int32_data, {0xC0}), "\xc0"},
      {DType::int4, 3, numbers(int32_data, {0x8F, 0x07}), "\x8f\x07"},
      {DType::uint2, 5, numbers(int32_data, {0xE4, 0x03}), "\xe4\x03"},
      {DType::boolean, 3, numbers(int32_data, {1, 256, 0}), raw<char>({1, 1, 0})},
      {DType::boolean, 2, nested(raw_data, "\xff\x01"), "\x01\x01"},
      {DType::int64, 1, numbers(int64_data, {-2}), raw<std::int64_t>({-2})},
      {DType::uint32, 1, numbers(uint64_data, {0xFFFFFFFE}), "\xfe\xff\xff\xff"},
      {DType::uint64, 1, numbers(uint64_data, {-1}), std::string(8, '\xff')},
      {DType::float32, 0, "", ""},
  };
  for (const Row& row : rows) {
    CAPTURE(row.dtype);
    CHECK(bytes_of(*from_bytes(model_of_initializer(tensor(row.dtype, {row.count}, row.field)))) == row.expected);
  }
}

TEST_CASE("tensors that contradict themselves are refused before anything is allocated") {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  const std::vector<std::pair<std::string, std::string>> cases{
      {tensor(DType::float32, {2}, nested(raw_data, "1234567")), R"("w": float32[2] needs 8 bytes of data)"},
      {tensor(DType::float32, {2}, numbers(int32_data, {1, 2})), "the file has 0"},
      {tensor(DType::float32, {huge}, ""), "the file has 0"},
      {tensor(DType::float32, {huge, huge}, ""), "too large"},
      {tensor(DType::float32, {-1}, ""), "negative"},
      {tensor(DType::string, {huge}, nested(string_data, "a")), "the file has 1"},
      {tensor(DType::none, {}, ""), "no element type"},
      {number(2, 99) + nested(8, "w"), "number 99"},
  };
  for (const auto& row : cases) {
    CHECK_ERROR(row.second, from_bytes(model_of_initializer(row.first)));
  }
}

TEST_CASE("sparse initializers become dense, from either kind of index") {
  const Integers dense{0, 7, 0, 0, 0, 9};
  CHECK(from_bytes(sparse_model({2}, {1, 5}, {2, 3}))->integers() == dense);
  CHECK(from_bytes(sparse_model({2, 2}, {0, 1, 1, 2}, {2, 3}))->integers() == dense);
  CHECK_ERROR("index 6 is outside", from_bytes(sparse_model({2}, {1, 6}, {2, 3})));
  CHECK_ERROR("index 3 is outside", from_bytes(sparse_model({2, 2}, {0, 3, 1, 2}, {2, 3})));
  CHECK_ERROR("must be int64[2] or int64[2, 2]", from_bytes(sparse_model({3}, {0, 1, 2}, {2, 3})));
  CHECK_ERROR("limits.densified_bytes", from_bytes(sparse_model({2}, {1, 5}, {1 << 20, 1 << 20})));
}

TEST_CASE("a large weight stays in its file, and is readable after eviction wherever it came from") {
  std::vector<std::int32_t> values(10'000);
  std::iota(values.begin(), values.end(), 1);
  const std::string payload = raw(values);
  const std::string bytes = model_of_initializer(tensor(DType::int32, {10'000}, nested(raw_data, payload)));
  const ScratchFolder folder;
  const ConstantPtr mapped = from_file(folder.write("model.onnx", bytes), FileAccess::map);
  const ConstantPtr typed =
      from_bytes(model_of_initializer(tensor(DType::float32, {10'000}, nested(float_data, payload))));

  // A mapping starts on a page, so the payload keeps its place within one.
  CHECK(reinterpret_cast<std::uintptr_t>(mapped->unaligned_data()) % 4096 == bytes.find(payload));
  for (const ConstantPtr& weight : {mapped, typed, from_bytes(bytes)}) {
    weight->evict(0, weight->byte_size());
    CHECK(bytes_of(*weight) == payload);
  }
}

TEST_CASE("external data is read from its offset, beyond 4 GiB too") {
  const ScratchFolder folder;
  const fs::path data = folder.write("sub/w.bin", "..abcd..");
  const auto read_at = [&](const std::string& location, const std::string& offset) {
    return bytes_of(*from_file(folder.write("m.onnx", external_model({{"location", location}, {"offset", offset}}))));
  };
  CHECK(read_at("sub/w.bin", "2") == "abcd");
  CHECK(read_at("./sub\\w.bin", "4") == "cd..");
  fs::resize_file(data, (std::uintmax_t{1} << 32U) + 6);
  CHECK(read_at("sub/w.bin", "4294967298") == std::string(4, '\0'));
}

TEST_CASE("external data may lie behind the links of a model cache, or beside the target of a link") {
  const ScratchFolder folder;
  folder.write("blobs/1", external_model({{"location", "w.bin"}}));
  fs::create_directory(folder.path() / "snapshot");
  fs::create_symlink("../blobs/1", folder.path() / "snapshot/m.onnx");
  folder.write("blobs/w.bin", "near");
  CHECK(bytes_of(*from_file(folder.path() / "snapshot/m.onnx")) == "near");

  folder.write("blobs/2", "blob");
  fs::create_symlink("../blobs/2", folder.path() / "snapshot/w.bin");
  CHECK(bytes_of(*from_file(folder.path() / "snapshot/m.onnx")) == "blob");
}

TEST_CASE("external data that is faulty, or outside the model's folder, is refused") {
  const ScratchFolder folder;
  const fs::path outside = folder.write("model-private/w.bin", "abcd");
  folder.write("model/w.bin", "abcd");
  folder.write("model/pointer.bin", "version https://git-lfs.github.com/spec/v1\n");
  fs::create_symlink(outside, folder.path() / "model/link.bin");
  fs::create_directory_symlink(outside.parent_path(), folder.path() / "model/linked");
  using Entries = std::vector<std::pair<std::string, std::string>>;
  const std::vector<std::pair<Entries, std::string>> cases{
      {{{"location", "../model-private/w.bin"}}, "leaves the model's folder"},
      {{{"location", "a/../../model-private/w.bin"}}, "leaves the model's folder"},
      {{{"location", outside.string()}}, "leaves the model's folder"},
      {{{"location", "link.bin"}}, "outside the model's folder"},
      {{{"location", "linked/w.bin"}}, "outside the model's folder"},
      {{{"location", "."}}, "not a regular file"},
      {{{"location", "missing.bin"}}, "\"missing.bin\": cannot open"},
      {{{"location", "pointer.bin"}}, "Git LFS pointer"},
      {{{"offset", "0"}}, "names no file"},
      {{{"location", "w.bin"}, {"offset", "1"}}, "truncated: it has 4 bytes"},
      {{{"location", "w.bin"}, {"offset", "18446744073709551615"}}, "truncated"},
      {{{"location", "w.bin"}, {"offset", "-1"}}, "must be a number"},
      {{{"location", "w.bin"}, {"length", "3"}}, "the length is 3 bytes"},
  };
  for (const auto& row : cases) {
    CHECK_ERROR(row.second, from_file(folder.write("model/m.onnx", external_model(row.first))));
  }
  CHECK_ERROR("from memory", from_bytes(external_model({{"location", "w.bin"}})));
}

}  // namespace
}  // namespace tenon::testing::wire

// The app reads whatever a damaged worker may send.
#include <random>

#include "core/isolation/protocol.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

template <typename T>
T read_back(const std::string& bytes) {
  MessageReader reader(bytes);
  reader.symbols = [](const Symbol& symbol) { return Dim(Symbol{symbol.id % 4, "s"}); };
  return reader.next<T>();
}

TEST_CASE("a size arrives in the form that it had") {
  const Dim n(Symbol{0, "s"});
  const Dim m(Symbol{1, "s"});
  const Shape sizes{
      0, -7, n, n * n * m - 3, floor_divide(n + 1, 2), modulo(n, m), min(n, min(m, 9)), broadcast(n, max(m, 2))};
  CHECK(read_back<Shape>(MessageWriter()(sizes).bytes()) == sizes);
}

TEST_CASE("no count, size or offset in a message is trusted") {
  const auto tensor_of = [](std::uint8_t where, DType dtype, const Integers& shape) {
    return MessageWriter()(where, dtype, shape, std::uint64_t{2}).bytes();
  };
  CHECK_ERROR("ends too soon", read_back<Integers>(MessageWriter()(SIZE_MAX, std::int64_t{1}).bytes()));
  CHECK_ERROR("ends too soon", read_back<std::string>(MessageWriter()(SIZE_MAX).bytes()));
  CHECK_ERROR("ends too soon", read_back<ConstantPtr>(tensor_of(1, DType::float32, {1 << 30})));
  CHECK_ERROR("ends too soon", read_back<ConstantPtr>(tensor_of(1, DType::string, {1 << 30})));
  CHECK_ERROR("neither 0 nor 1", read_back<ConstantPtr>(tensor_of(1, DType::boolean, {1})));
  CHECK_ERROR("element type", read_back<ConstantPtr>(tensor_of(1, static_cast<DType>(99), {1})));
  CHECK_ERROR("has no elements", read_back<ConstantPtr>(tensor_of(2, DType::float32, {1})));
  CHECK(error_of([&] { read_back<ConstantPtr>(tensor_of(1, DType::float32, {-1})); }) != no_error);
}

/// Gives how many damaged copies were refused. Anything but an Error or a value ends the test.
template <typename Message>
int refusals_of_damaged(const Message& message) {
  const std::string sound = MessageWriter()(message).bytes();
  CHECK(MessageWriter()(read_back<Message>(sound)).bytes() == sound);
  std::minstd_rand random(1);
  int refused = 0;
  for (std::size_t position = 0; position < sound.size(); ++position) {
    CHECK_ERROR("ends too soon", read_back<Message>(sound.substr(0, position)));
    for (const auto byte : {0U, 1U, 255U, static_cast<unsigned>(random())}) {
      std::string damaged = sound;
      damaged[position] = static_cast<char>(byte);
      refused += error_of([&] { read_back<Message>(damaged); }) != no_error ? 1 : 0;
    }
  }
  return refused;
}

TEST_CASE("a message with any byte changed is read or refused") {
  const Dim n(Symbol{0, "s"});
  const ConstantPtr numbers = Constant::from_integers(DType::int32, {2}, Integers{1, 2});
  const tenon_string text{"abc", 3};
  CHECK(refusals_of_damaged(protocol::Results{{numbers, Constant::copy_of(DType::string, {1}, &text)}, "state"}) > 0);
  CHECK(refusals_of_damaged(protocol::Inferred{{{DType::float32, Shape{floor_divide(n, 2), modulo(n, 3)}}}}) > 0);
  const Attributes attributes{{"a", 1}, {"b", 2.0F}, {"c", "text"}, {"d", numbers}};
  CHECK(refusals_of_damaged(protocol::Decomposed{{{numbers}, {nullptr, "", "Add", 0, {0, 1}, attributes, 1}}, {2}}) >
        0);
}

}  // namespace
}  // namespace tenon::testing

#include "tests/hardening/fuzz/wire_mutator.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <random>
#include <vector>

#include "tests/onnx/wire.hpp"

namespace tenon::testing {
namespace {

enum WireType : std::uint8_t { varint = 0, eight_bytes = 1, delimited = 2, four_bytes = 5 };

struct Field {
  std::uint64_t tag = 0;
  std::uint64_t number = 0;
  std::string bytes;
  /// In place of the bytes, if those read as a message.
  std::vector<Field> fields;

  std::uint64_t type() const { return tag & 7U; }
};

std::optional<std::uint64_t> take_varint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  return std::nullopt;
}

/// Empty if the bytes are no message. ONNX's field numbers are low, which tells most text from messages.
std::vector<Field> parse(std::string_view bytes) {
  constexpr std::uint64_t most_fields = 26;
  std::vector<Field> fields;
  while (!bytes.empty()) {
    Field& field = fields.emplace_back(Field{.tag = take_varint(bytes).value_or(0)});
    std::optional<std::uint64_t> number;
    switch (field.type()) {
      case varint:
      case delimited: number = take_varint(bytes); break;
      case eight_bytes: number = 8; break;
      case four_bytes: number = 4; break;
      default: break;
    }
    const std::uint64_t length = field.type() == varint ? 0 : number.value_or(0);
    if (!number || length > bytes.size() || field.tag >> 3U == 0 || field.tag >> 3U > most_fields) {
      return {};
    }
    field.number = *number;
    field.bytes = bytes.substr(0, length);
    field.fields = field.type() == delimited ? parse(field.bytes) : std::vector<Field>();
    bytes.remove_prefix(length);
  }
  return fields;
}

std::string encode(const std::vector<Field>& fields) {
  std::string bytes;
  for (const Field& field : fields) {
    const std::string contents = field.fields.empty() ? field.bytes : encode(field.fields);
    bytes += wire::varint(field.tag);
    bytes += field.type() == varint ? wire::varint(field.number) : "";
    bytes += field.type() == delimited ? wire::varint(contents.size()) : "";
    bytes += contents;
  }
  return bytes;
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(std::vector<Field>& message) {
    list(message);
    const Place place = places_[below(places_.size())];
    Field& field = place.field();
    switch (below(10)) {
      case 0: place.siblings->erase(place.siblings->begin() + place.index); break;
      case 1: place.siblings->push_back(Field(field)); break;
      case 2: field = Field(another_like(field)); break;
      default: change(field); break;
    }
  }

 private:
  struct Place {
    std::vector<Field>* siblings;
    std::ptrdiff_t index;

    Field& field() const { return (*siblings)[index]; }
  };

  /// Numbers and elements count several times, since a changed name mostly leaves the graph in pieces.
  void list(std::vector<Field>& fields) {
    for (Field& field : fields) {
      const bool has_numbers = field.type() != delimited || field.bytes.find('\0') != std::string::npos;
      places_.insert(places_.end(), has_numbers && field.fields.empty() ? 6 : 1, {&fields, &field - fields.data()});
      list(field.fields);
    }
  }

  std::size_t below(std::size_t end) { return random_() % end; }

  const Field& another_like(const Field& field) {
    std::ranges::shuffle(places_, random_);
    const auto is_like = [&](const Place& place) { return place.field().tag == field.tag && &place.field() != &field; };
    const auto found = std::ranges::find_if(places_, is_like);
    return found != places_.end() ? found->field() : field;
  }

  /// Small, or next to a power of two, of either sign.
  std::uint64_t edge() {
    constexpr std::array<unsigned, 8> powers{8, 16, 28, 31, 32, 56, 62, 63};
    const std::uint64_t size = below(2) == 0 ? below(9) : (std::uint64_t{1} << powers[below(powers.size())]) - below(2);
    return below(4) == 0 ? 0 - size : size;
  }

  float edge_float() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array values{
        0.0F, 1e-30F, 0.5F, 3e9F, 1e19F, Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
    return values[below(values.size())] * (below(4) == 0 ? -1.0F : 1.0F);
  }

  void change(Field& field) {
    field.number = edge();
    const std::size_t width = field.bytes.size() % 8 == 0 && below(4) != 0 ? 8 : 4;
    if (field.fields.empty() && field.bytes.size() >= width) {
      const std::uint64_t word = width == 4 && below(2) == 0 ? std::bit_cast<std::uint32_t>(edge_float()) : edge();
      std::memcpy(&field.bytes[below(field.bytes.size() / width) * width], &word, width);
    } else if (field.type() == delimited && field.fields.empty()) {
      field.bytes = below(2) == 0 ? wire::varint(edge()) : "";
    }
  }

  std::mt19937 random_;
  std::vector<Place> places_;
};

}  // namespace

std::string mutate_message(std::string_view message, unsigned seed) {
  std::vector<Field> fields = parse(message);
  if (!fields.empty()) {
    Mutator(seed).mutate(fields);
  }
  return encode(fields);
}

}  // namespace tenon::testing

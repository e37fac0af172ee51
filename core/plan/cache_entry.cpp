#include "core/plan/cache_entry.hpp"

#define XXH_INLINE_ALL
#include <fmt/ranges.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <system_error>
#include <unordered_map>
#include <vector>

#include "core/os/file_bytes.hpp"
#include "core/os/file_writer.hpp"
#include "core/passes/graph_views.hpp"

namespace tenon {
namespace {

static_assert(std::endian::native == std::endian::little, "entries are little-endian");

constexpr std::array<char, 8> magic{'T', 'E', 'N', 'O', 'N', 'B', 'L', 'B'};
constexpr std::uint64_t format_version = 1;
/// A flag that is added later must not change the key of a stored entry.
constexpr std::uint32_t hashed_flags = TENON_TENSOR_CONSTANT | TENON_TENSOR_RESULT;

struct Header {
  std::array<char, 8> magic;
  std::uint64_t version;
  Digest key;
  std::uint64_t blob_bytes;
  Digest blob_digest;
};
static_assert(sizeof(Header) == 56);

Digest canonical(XXH128_hash_t hash) {
  XXH128_canonical_t bytes;
  XXH128_canonicalFromHash(&bytes, hash);
  return std::bit_cast<Digest>(bytes);
}

Digest checksum(std::string_view blob) { return canonical(XXH3_128bits(blob.data(), blob.size())); }

class NodeHasher {
 public:
  NodeHasher() { XXH3_128bits_reset(&state_); }

  Digest finish() const { return canonical(XXH3_128bits_digest(&state_)); }

  void add_number(std::uint64_t number) { XXH3_128bits_update(&state_, &number, sizeof number); }
  void add_bytes(const void* data, std::size_t bytes) {
    add_number(bytes);
    XXH3_128bits_update(&state_, data, bytes);
  }
  void add_text(std::string_view text) { add_bytes(text.data(), text.size()); }

  void add_node(const tenon_node& node) {
    add_text(node.domain);
    add_text(node.op);
    add_number(node.revision);
    add_attributes(NodeView::of(&node).attributes());
    for (const auto operands : {std::span(node.inputs, node.input_count), std::span(node.outputs, node.output_count)}) {
      add_number(operands.size());
      for (const tenon_tensor* operand : operands) {
        add_operand(operand);
      }
    }
    add_number(node.member_count);
    for (const tenon_node* member : std::span(node.members, node.member_count)) {
      add_node(*member);
    }
    if (const auto& fused = NodeView::of(&node).node().fused; fused && fused->region) {
      add_number(fused->opset);
      add_formulas(*fused->region);
    }
  }

 private:
  /// A region's model also holds what the views show as unknown: how its sizes follow from each other.
  void add_formulas(const Graph& region) {
    for (const GraphValue& value : region.values) {
      add_sizes(value.type.shape.value_or(Shape()));
      add_sizes(value.type.contents.value_or(Shape()));
    }
    for (const Node& node : region.nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        const bool is_hidden = std::ranges::count(node.facts, name, &Fact::name) > 0;
        add_text(is_hidden ? name + attribute.to_string() : "");
      }
    }
  }

  void add_sizes(std::span<const Dim> sizes) {
    add_text(to_string(sizes));
    for (const Dim& size : sizes) {
      size.for_each_symbol([&](const Symbol& symbol) {
        add_number(symbol.id);
        add_number(symbol.range.low);
        add_number(symbol.range.high);
      });
    }
  }

  void add_tensor(const tenon_tensor& tensor, const void* elements) {
    const auto dtype = static_cast<DType>(tensor.dtype);
    const std::span<const std::int64_t> shape(tensor.shape, tensor.rank < 0 ? 0 : tensor.rank);
    add_number(tensor.dtype);
    add_number(tensor.rank);
    add_bytes(shape.data(), shape.size_bytes());
    add_number(elements != nullptr ? 1 : 0);
    if (elements != nullptr && dtype == DType::string) {
      add_strings({static_cast<const tenon_string*>(elements), static_cast<std::size_t>(checked_count(shape))});
    } else if (elements != nullptr) {
      add_bytes(elements, byte_size(dtype, checked_count(shape)));
    }
  }

  void add_strings(std::span<const tenon_string> strings) {
    for (const tenon_string& text : strings) {
      add_bytes(text.data, text.length);
    }
  }

  /// A value is numbered when it is first met, which captures how the members are wired.
  void add_operand(const tenon_tensor* operand) {
    const auto [entry, is_new] = numbers_.try_emplace(operand, numbers_.size());
    add_number(entry->second);
    if (is_new) {
      add_number(operand != nullptr ? (operand->flags & hashed_flags) + 1 : 0);
    }
    if (is_new && operand != nullptr) {
      const ConstantPtr& constant = TensorView::of(operand).type().constant;
      add_tensor(*operand, constant ? constant->unaligned_data() : nullptr);
    }
  }

  /// By name, so that the order in which a rule resolves its facts is no part of the format.
  void add_attributes(std::span<const tenon_attribute> listed) {
    std::vector<tenon_attribute> attributes(listed.begin(), listed.end());
    std::ranges::sort(attributes, {}, [](const tenon_attribute& entry) { return std::string_view(entry.name); });
    add_number(attributes.size());
    for (const tenon_attribute& attribute : attributes) {
      add_attribute(attribute);
    }
  }

  void add_attribute(const tenon_attribute& attribute) {
    add_text(attribute.name);
    add_number(attribute.kind);
    add_number(attribute.count);
    add_bytes(attribute.ints, attribute.ints != nullptr ? attribute.count * sizeof *attribute.ints : 0);
    add_bytes(attribute.floats, attribute.floats != nullptr ? attribute.count * sizeof *attribute.floats : 0);
    add_strings({attribute.strings, attribute.strings != nullptr ? attribute.count : 0});
    for (const tenon_tensor* tensor :
         std::span(attribute.tensors, attribute.tensors != nullptr ? attribute.count : 0)) {
      add_tensor(*tensor, tensor->data);
    }
  }

  XXH3_state_t state_{};
  std::unordered_map<const tenon_tensor*, std::uint64_t> numbers_;
};

}  // namespace

Digest digest_of(const tenon_node& node, std::string_view plugin, std::string_view variant) {
  NodeHasher hasher;
  hasher.add_text(plugin);
  hasher.add_text(variant);
  hasher.add_node(node);
  return hasher.finish();
}

CacheEntry::CacheEntry(const std::filesystem::path& folder, std::string_view plugin, const Digest& key)
    : file_(folder / fmt::format("{}-{:02x}.blob", plugin, fmt::join(key, ""))), key_(key) {}

std::optional<std::string> CacheEntry::read() const {
  if (std::error_code ignored;
      std::filesystem::status(file_, ignored).type() == std::filesystem::file_type::not_found) {
    return std::nullopt;
  }
  const std::shared_ptr<const FileBytes> file = FileBytes::open(file_);
  Header header{};
  if (file->bytes().copy(reinterpret_cast<char*>(&header), sizeof header) != sizeof header || header.magic != magic) {
    failed("it is damaged: it does not start as an entry does");
  }
  if (header.version != format_version) {
    failed("its format version is {}, and this build reads {}", header.version, format_version);
  }
  const std::string_view blob = file->bytes().substr(sizeof header);
  if (header.blob_bytes != blob.size()) {
    failed("it is damaged: it should hold {} bytes, but holds {}", header.blob_bytes, blob.size());
  }
  if (header.key != key_ || header.blob_digest != checksum(blob)) {
    failed("it is damaged: its checksum does not match");
  }
  return std::string(blob);
}

void CacheEntry::write(std::string_view blob) const {
  std::error_code ignored;  // Making the file says why the folder is not there.
  std::filesystem::create_directories(file_.parent_path(), ignored);
  const Header header{magic, format_version, key_, blob.size(), checksum(blob)};
  try {
    FileReplacement file(file_);
    write_file(file.draft(), {{reinterpret_cast<const char*>(&header), sizeof header}, blob});
    file.commit();
  } catch (const Error& fault) {
    throw located(file_.string() + " cannot be written", fault);
  }
}

}  // namespace tenon

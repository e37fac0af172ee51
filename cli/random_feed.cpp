// Chooses the shapes of random inputs, and fills them.
#include "cli/random_feed.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/default_sizes.hpp"
#include "cli/elements.hpp"
#include "cli/terminal.hpp"
#include "core/files/config_text.hpp"
#include "core/report/shapes_report.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/kit/random.hpp"

namespace tenon::cli {
namespace {

constexpr std::size_t sequence_length = 2;

/// Gives each input a shape. It infers the model only if some size is open.
class ShapeChooser {
 public:
  ShapeChooser(const std::filesystem::path& model, const Config& config) : model_(model), config_(config) {}

  Integers shape_of(const ValueInfo& input, std::size_t position) {
    if (!input.shape) {
      invalid("the rank of input \"{}\" is unknown, so it cannot be filled at random; give --inputs", input.name);
    }
    Integers shape;
    for (const SizeInfo& size : *input.shape) {
      shape.push_back(size.number ? *size.number : open_size(position, shape.size()));
    }
    return shape;
  }

  void report_choices() const {
    if (!inferred_ || config_.log_level > LogLevel::warning) {
      return;
    }
    std::vector<std::string> choices;
    for (const InputSymbol& input : inferred_->typed().symbols.inputs) {
      if (const Symbol* symbol = input.symbol.symbol(); symbol != nullptr && symbol->range.low < symbol->range.high) {
        choices.push_back(fmt::format("{}={}", symbol->name, sizes_[symbol->id]));
      }
    }
    if (!choices.empty()) {
      report("note", fmt::format("random inputs with {}; set sizes with --dim", fmt::join(choices, ", ")));
    }
  }

 private:
  std::int64_t open_size(std::size_t position, std::size_t axis) {
    if (!inferred_) {
      Config mapping = config_;
      mapping.map_model_files = true;  // Inference reads few of the weights.
      sizes_ = default_sizes(inferred_.emplace(model_, std::move(mapping)).typed());
    }
    const auto& shape = inferred_->typed().feed_types[position].shape;
    const std::int64_t size = shape && axis < shape->size() ? (*shape)[axis].evaluate(sizes_) : -1;
    return size >= 0 ? size : default_length;
  }

  const std::filesystem::path& model_;
  const Config& config_;
  std::optional<InferredModel> inferred_;
  Integers sizes_;
};

class Filler {
 public:
  explicit Filler(std::uint64_t seed) : random_(seed) {}

  Tensor fill(const ValueInfo& input, const Integers& shape) {
    const auto count = static_cast<std::size_t>(checked_count(shape));
    if (input.dtype == DType::string) {
      std::vector<std::string> words(count);
      std::ranges::generate(words, [&] { return fmt::format("word{}", next_bits() % 10); });
      return Tensor::from_strings(shape, std::move(words));
    }
    Tensor tensor(input.dtype, shape);
    const int bits = bits_of(input.dtype);
    if (bits < 8 || is_complex(input.dtype) || (bits == 8 && is_float(input.dtype))) {
      fill_bytes(tensor);
      return tensor;
    }
    // A mask that hides nothing is always valid, and 1 is a safer count, scale or divisor than 0.
    const bool is_all_ones = count == 1 || lower_case(input.name).find("mask") != std::string::npos;
    std::vector<double> numbers(count);
    std::ranges::generate(numbers, [&] { return is_all_ones ? 1 : next_number(input.dtype); });
    const ConstantPtr elements = Constant::from_doubles(input.dtype, shape, numbers);
    std::copy_n(elements->unaligned_data(), elements->byte_size(), static_cast<std::byte*>(tensor.data()));
    return tensor;
  }

  Map fill_map(const ValueInfo& input) {
    const Tensor keys = input.key_dtype == DType::string ? Tensor::from_strings({2}, {"word0", "word1"})
                                                         : Tensor::from<std::int64_t>({2}, {0, 1});
    return Map::from(keys, fill(input, keys.shape()));
  }

 private:
  std::uint64_t next_bits() { return random_.bits(drawn_++); }

  /// Wide integers are 0 or 1, which index any table of two rows. Bytes are pixels or quantised numbers.
  double next_number(DType dtype) {
    if (is_float(dtype)) {
      return (2 * random_.uniform(drawn_++)) - 1;
    }
    return static_cast<double>(next_bits() % (is_integer(dtype) && bits_of(dtype) == 8 ? 128 : 2));
  }

  /// With these bits clear, a byte is small and finite in every format.
  void fill_bytes(const Tensor& tensor) {
    const std::span bytes(static_cast<std::uint8_t*>(tensor.data()), tensor.byte_size());
    std::ranges::generate(bytes, [&] { return static_cast<std::uint8_t>(next_bits() & 0x37U); });
  }

  kit::Random random_;
  std::uint64_t drawn_ = 0;
};

}  // namespace

Feed random_feed(const std::filesystem::path& model, const Config& config, const Program& program) {
  ShapeChooser shapes(model, config);
  Filler filler(config.seed);
  Feed feed(program.inputs().size());
  for (std::size_t position = 0; position < feed.size(); ++position) {
    const ValueInfo& input = program.inputs()[position];
    if (input.has_default) {
      continue;
    }
    if (input.key_dtype != DType::none) {
      const Map map = filler.fill_map(input);
      feed[position] = input.is_sequence ? Value(MapSequence::from(std::vector(sequence_length, map))) : Value(map);
      continue;
    }
    const Integers shape = shapes.shape_of(input, position);
    std::vector<Tensor> tensors(input.is_sequence ? sequence_length : 1);
    std::ranges::generate(tensors, [&] { return filler.fill(input, shape); });
    feed[position] = input.is_sequence ? Value(std::move(tensors)) : Value(tensors.front());
  }
  shapes.report_choices();
  return feed;
}

}  // namespace tenon::cli

// DequantizePacked: the quantized block formats of GGUF files, each as a formula for one element of a block.
#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "tenon/kit/small_float.hpp"

namespace tenon::reference::math {
namespace {

/// The bytes of one block, read by their offsets. The specification computes in float32.
struct Block {
  const std::uint8_t* bytes;

  float scalar(DType dtype, int offset) const { return static_cast<float>(read_one<double>({dtype, bytes + offset})); }
  float half(int offset) const { return scalar(DType::float16, offset); }
  float int8(int offset) const { return static_cast<std::int8_t>(bytes[offset]); }

  /// Element `index` of an array of `bits`-bit fields. It is stored in runs of `run` bytes: the first `run` elements
  /// lie in the lowest bits of those bytes, the next `run` in the bits above, and so on.
  int field(int offset, int bits, int run, int index) const {
    const int per_byte = 8 / bits;
    const int byte = bytes[offset + (index / (run * per_byte) * run) + (index % run)];
    return (byte >> (index / run % per_byte * bits)) & ((1 << bits) - 1);
  }
};

float scaled(float scale, int quantized) { return scale * static_cast<float>(quantized); }

float q2_k(Block block, int i) {
  const int scales = block.bytes[i / 16];
  return scaled(scaled(block.half(80), scales & 15), block.field(16, 2, 32, i)) - scaled(block.half(82), scales >> 4);
}

float q3_k(Block block, int i) {
  const int scale = block.field(96, 4, 8, i / 16) + (16 * block.field(104, 2, 4, i / 16)) - 32;
  return scaled(scaled(block.half(108), scale), block.field(32, 2, 32, i) + (4 * block.field(0, 1, 32, i)) - 4);
}

/// Q4_K and Q5_K have a 6-bit scale and a 6-bit minimum for each 32 elements, in twelve bytes.
float with_sub_block_scales(Block block, int i, int quantized) {
  const int part = i / 32;
  const auto six_bits = [&](int offset, int nibble) {
    const int byte = block.bytes[offset + (part % 4)];
    return part < 4 ? byte & 63 : block.field(12, 4, 4, (4 * nibble) + (part % 4)) + (16 * (byte >> 6));
  };
  return scaled(scaled(block.half(0), six_bits(4, 0)), quantized) - scaled(block.half(2), six_bits(8, 1));
}

float q6_k(Block block, int i) {
  const int quantized = block.field(0, 4, 64, i) + (16 * block.field(128, 2, 32, i)) - 32;
  return scaled(block.half(208) * block.int8(192 + (i / 16)), quantized);
}

constexpr std::array iq4_levels{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

float iq4_xs(Block block, int i) {
  const int scale = block.field(4, 4, 1, i / 32) + (16 * block.field(2, 2, 1, i / 32)) - 32;
  return scaled(scaled(block.half(0), scale), iq4_levels[block.field(8, 4, 16, i)]);
}

/// Each byte is a fraction with five ternary digits. The runs are of 32, 16 and 4 bytes.
float tq1_0(Block block, int i) {
  constexpr std::array powers{1, 3, 9, 27, 81};
  int offset = 0;
  int run = 32;
  for (; i >= 5 * run; run = run == 32 ? 16 : 4) {
    i -= 5 * run;
    offset += run;
  }
  const int fraction = block.bytes[offset + (i % run)] * powers[i / run] % 256;
  return scaled(block.half(52), (fraction * 3 / 256) - 1);
}

/// The FP4 formats halve their scales and double their elements, which makes the elements integers.
int doubled_fp4(int nibble) { return static_cast<int>(2 * kit::SmallFloat::of(DType::float4_e2m1).decode(nibble)); }

/// The scale is an unsigned E4M3 number, whose NaN counts as 0.
float nvfp4(Block block, int i) {
  const int scale = block.bytes[i / 16];
  const int exponent = (scale >> 3) & 15;
  const int significand = scale == 127 ? 0 : (scale & 7) + (exponent > 0 ? 8 : 0);
  return scaled(std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - 11),
                doubled_fp4(block.field(4, 4, 8, i)));
}

struct BlockDecoder {
  std::string_view format;
  float (*element)(Block, int);
};

constexpr auto block_decoders = std::to_array<BlockDecoder>({
    {"gguf:q1_0", [](Block b, int i) { return scaled(b.half(0), (2 * b.field(2, 1, 1, i)) - 1); }},
    {"gguf:q2_0", [](Block b, int i) { return scaled(b.half(0), b.field(2, 2, 1, i) - 1); }},
    {"gguf:q4_0", [](Block b, int i) { return scaled(b.half(0), b.field(2, 4, 16, i) - 8); }},
    {"gguf:q4_1", [](Block b, int i) { return scaled(b.half(0), b.field(4, 4, 16, i)) + b.half(2); }},
    {"gguf:q5_0",
     [](Block b, int i) { return scaled(b.half(0), b.field(6, 4, 16, i) + (16 * b.field(2, 1, 1, i)) - 16); }},
    {"gguf:q5_1",
     [](Block b, int i) { return scaled(b.half(0), b.field(8, 4, 16, i) + (16 * b.field(4, 1, 1, i))) + b.half(2); }},
    {"gguf:q8_0", [](Block b, int i) { return b.half(0) * b.int8(2 + i); }},
    {"gguf:q8_1", [](Block b, int i) { return b.half(0) * b.int8(4 + i); }},
    {"gguf:q2_k", q2_k},
    {"gguf:q3_k", q3_k},
    {"gguf:q4_k", [](Block b, int i) { return with_sub_block_scales(b, i, b.field(16, 4, 32, i)); }},
    {"gguf:q5_k",
     [](Block b, int i) { return with_sub_block_scales(b, i, b.field(48, 4, 32, i) + (16 * b.field(16, 1, 32, i))); }},
    {"gguf:q6_k", q6_k},
    {"gguf:q8_k", [](Block b, int i) { return b.scalar(DType::float32, 0) * b.int8(4 + i); }},
    {"gguf:iq4_nl", [](Block b, int i) { return scaled(b.half(0), iq4_levels[b.field(2, 4, 16, i)]); }},
    {"gguf:iq4_xs", iq4_xs},
    {"gguf:tq1_0", tq1_0},
    {"gguf:tq2_0", [](Block b, int i) { return scaled(b.half(64), b.field(0, 2, 32, i) - 1); }},
    {"gguf:mxfp4",
     [](Block b, int i) { return scaled(std::ldexp(1.0F, b.bytes[0] - 128), doubled_fp4(b.field(1, 4, 16, i))); }},
    {"gguf:nvfp4", nvfp4},
});

const BlockDecoder* decoder_for(kit::Node node) {
  return std::ranges::find(block_decoders, node.text("format"), &BlockDecoder::format);
}

kit::Refusal refuse_codebook_formats(kit::Node node) {
  return decoder_for(node) == block_decoders.end() ? kit::message("it has no codebook for ", node.text("format")) : "";
}

void dequantize_packed(const kit::Call& call) {
  const BlockDecoder* decoder = decoder_for(call.node());
  const std::int64_t block_size = call.node().integer("block_size");
  const std::int64_t block_bytes = call.input(0).count() / (call.output().count() / block_size);
  const auto* blocks = call.input(0).data<const std::uint8_t>();
  for_each_chunk(call, [&](Chunk chunk) {
    Doubles values(chunk.count);
    for (std::int64_t position = chunk.first; double& value : values) {
      value =
          decoder->element({blocks + (position / block_size * block_bytes)}, static_cast<int>(position % block_size));
      ++position;
    }
    write<double>(call.output(), chunk.first, values);
  });
}

}  // namespace

void add_gguf(kit::Registry& registry) {
  registry.kernel("DequantizePacked", {.supports = refuse_codebook_formats, .run = dequantize_packed});
}

}  // namespace tenon::reference::math

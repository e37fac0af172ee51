// Looking labels and words up in a table that is built once: LabelEncoder and StringNormalizer.
#include <cstring>
#include <vector>

#include "ops/classical/kernels.hpp"
#include "ops/classical/vocabulary.hpp"
#include "tenon/kit/regex.hpp"

namespace tenon::cpu {
namespace {

class LabelEncoder final : public kit::Kernel {
 public:
  explicit LabelEncoder(kit::Node node) {
    const kit::Tensor keys = node.tensor("keys_tensor");
    places_.resize(keys.count());
    Vocabulary::for_each_key(keys, 0, keys.count(),
                             [&](std::int64_t place, auto key) { places_[keys_.add(key)] = place; });
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& /*node*/) override {
    return kit::prepared([this](const kit::Call& call) { run(call); });
  }

 private:
  void run(const kit::Call& call) const {
    constexpr std::int64_t labels_per_thread = 1024;
    const std::byte* const values = call.node().tensor("values_tensor").data();
    const std::byte* const fallback = call.node().tensor("default_tensor").data();
    std::byte* const output = call.output().data();
    const std::size_t width = byte_size(call.output().dtype(), 1);
    call.host().parallel_ranges(
        call.output().count(), labels_per_thread, [&](std::int64_t begin, std::int64_t end, int) {
          Vocabulary::for_each_key(call.input(0), begin, end, [&](std::int64_t position, auto key) {
            const std::int64_t found = keys_.find(key);
            std::memcpy(output + position * width,
                        found == Vocabulary::absent ? fallback : values + places_[found] * width, width);
          });
        });
  }

  Vocabulary keys_;
  /// For each distinct key, the last place in the table that has it.
  std::vector<std::int64_t> places_;
};

class StringNormalizer final : public kit::Kernel {
 public:
  explicit StringNormalizer(kit::Node node)
      : is_case_sensitive_(node.flag("is_case_sensitive")),
        changes_case_(node.text("case_change_action") != "NONE"),
        change_case_(node.text("case_change_action") == "UPPER" ? kit::LetterCase::upper : kit::LetterCase::lower) {
    for (const std::string_view word :
         node.has("stopwords") ? node.texts("stopwords") : std::vector<std::string_view>()) {
      stop_words_.add(is_case_sensitive_ ? std::string(word) : fold_case_(word));
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& /*node*/) override {
    return kit::prepared([this](const kit::Call& call) { run(call); });
  }

 private:
  bool is_stop_word(std::string_view word) const {
    return stop_words_.size() > 0 &&
           (is_case_sensitive_ ? stop_words_.find(word) : stop_words_.find(fold_case_(word))) != Vocabulary::absent;
  }

  void run(const kit::Call& call) const {
    std::vector<tenon_string> kept;
    kept.reserve(call.input(0).count());
    for (const tenon_string& element : call.input(0).elements<const tenon_string>()) {
      if (const std::string_view word(element.data, element.length); !is_stop_word(word)) {
        kept.push_back(changes_case_ ? call.store(change_case_(word)) : element);
      }
    }
    if (kept.empty()) {
      kept.push_back({"", 0});
    }
    const std::array<std::int64_t, 2> row{1, std::ssize(kept)};
    std::ranges::copy(kept, call.size_output(0, std::span(row).last(call.input(0).rank())).data<tenon_string>());
  }

  bool is_case_sensitive_;
  bool changes_case_;
  kit::CaseMapping change_case_;
  kit::CaseMapping fold_case_{kit::LetterCase::lower};
  Vocabulary stop_words_;
};

kit::Refusal supports_label_type(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  return Vocabulary::takes(dtype) ? kit::Refusal() : kit::message("does not look up keys of type ", dtype);
}

kit::Refusal supports_locale(kit::Node node) {
  const std::string_view locale = node.text("locale");
  return kit::CaseMapping::differs_in(locale) ? kit::message("letter case in the locale ", locale, " is not supported")
                                              : kit::Refusal();
}

}  // namespace

void add_label_kernels(kit::Registry& registry) {
  registry.kernel({"ai.onnx.ml", "LabelEncoder"},
                  {.supports = supports_label_type,
                   .create = [](kit::Node node, void* /*backend*/) { return std::make_unique<LabelEncoder>(node); }});
  registry.kernel("StringNormalizer", {.supports = supports_locale, .create = [](kit::Node node, void* /*backend*/) {
                                         return std::make_unique<StringNormalizer>(node);
                                       }});
}

}  // namespace tenon::cpu

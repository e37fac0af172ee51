// The calls into PCRE2.
#include "math/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <new>
#include <vector>

#include "math/re2_syntax.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon::reference::math {
namespace {

using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()); }

std::string describe(int status) {
  std::array<char, 256> text{};
  pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

std::shared_ptr<pcre2_code> compile(std::string_view expression, std::uint32_t options) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(units_of(expression), expression.size(), PCRE2_UTF | options, &status, &offset, nullptr);
  if (code == nullptr) {
    kit::invalid("the pattern \"", expression, "\" is malformed at offset ", offset, ": ", describe(status));
  }
  return {code, pcre2_code_free};
}

}  // namespace

Pattern::Pattern(std::string_view expression)
    : code_(compile(from_re2(expression), PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY | PCRE2_NO_AUTO_POSSESS |
                                              PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_BACKSLASH_C)) {
  std::uint32_t back_references = 0;
  pcre2_pattern_info(static_cast<pcre2_code*>(code_.get()), PCRE2_INFO_BACKREFMAX, &back_references);
  if (back_references > 0) {
    kit::invalid("the pattern \"", expression, "\" refers back to a group, which RE2's syntax does not allow");
  }
}

bool Pattern::matches_whole(std::string_view text) const {
  const MatchData match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!match) {
    throw std::bad_alloc();
  }
  int status = PCRE2_ERROR_DFA_WSSIZE;
  for (std::size_t size = 1024; status == PCRE2_ERROR_DFA_WSSIZE; size *= 4) {
    std::vector<int> workspace(size);
    status = pcre2_dfa_match(static_cast<pcre2_code*>(code_.get()), units_of(text), text.size(), 0, 0, match.get(),
                             nullptr, workspace.data(), workspace.size());
  }
  if (status < 0 && status != PCRE2_ERROR_NOMATCH) {
    kit::invalid("a string of ", text.size(), " bytes cannot be matched: ", describe(status));
  }
  // The longest match comes first. PCRE2_ENDANCHORED would also pass a shorter one, if a failed attempt read to the
  // end.
  return status >= 0 && pcre2_get_ovector_pointer(match.get())[1] == text.size();
}

std::string in_case(LetterCase letter_case, std::string_view text) {
  const std::shared_ptr<pcre2_code> everything = compile(".*", PCRE2_DOTALL | PCRE2_UCP);
  const std::string_view replacement = letter_case == LetterCase::lower ? "\\L$0" : "\\U$0";
  // No letter's other case takes more than twice its bytes.
  std::string result((2 * text.size()) + 1, '\0');
  PCRE2_SIZE length = result.size();
  const int status = pcre2_substitute(everything.get(), units_of(text), text.size(), 0, PCRE2_SUBSTITUTE_EXTENDED,
                                      nullptr, nullptr, units_of(replacement), replacement.size(),
                                      reinterpret_cast<PCRE2_UCHAR*>(result.data()), &length);
  if (status < 0) {
    kit::invalid("a string of ", text.size(), " bytes cannot change case: ", describe(status));
  }
  result.resize(length);
  return result;
}

}  // namespace tenon::reference::math

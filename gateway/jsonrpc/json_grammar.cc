// Boost.JSON and simdjson both refuse some texts that the grammar allows, and neither can be told
// to go on.

#include "gateway/jsonrpc/json_grammar.h"

#include <algorithm>
#include <string>

namespace belfry {
namespace {

constexpr std::string_view kDigits = "0123456789";

// Each Take method consumes what it names from the front of the text, and says whether it was
// there.
class JsonScanner {
 public:
  explicit JsonScanner(std::string_view text) : rest_(text) {}

  bool TakeDocument() {
    do {
      if (!TakeToEndOfFirstLeaf()) return false;
      while (!closers_.empty() && TakePunctuation(closers_.back())) closers_.pop_back();
    } while (!closers_.empty() && TakePunctuation(','));
    SkipSpace();
    return closers_.empty() && rest_.empty();
  }

 private:
  // Enters arrays and objects until it has taken a scalar, or stands at the end of an empty one.
  bool TakeToEndOfFirstLeaf() {
    while (true) {
      if (closers_.ends_with('}') && !TakeKey()) return false;
      if (TakePunctuation('[')) {
        closers_ += ']';
      } else if (TakePunctuation('{')) {
        closers_ += '}';
      } else {
        return TakeScalar();
      }
      SkipSpace();
      if (rest_.starts_with(closers_.back())) return true;
    }
  }

  bool TakeKey() { return TakePunctuation('"') && TakeRestOfString() && TakePunctuation(':'); }

  bool TakeScalar() {
    if (TakePunctuation('"')) return TakeRestOfString();
    return Take("true") || Take("false") || Take("null") || TakeNumber();
  }

  bool TakeRestOfString() {
    while (!Take("\"")) {
      if (rest_.empty() || static_cast<unsigned char>(rest_.front()) < ' ') return false;
      if (!Take("\\")) {
        rest_.remove_prefix(1);
      } else if (!TakeRestOfEscape()) {
        return false;
      }
    }
    return true;
  }

  bool TakeRestOfEscape() {
    if (!Take("u")) return TakeOneOf(R"("\/bfnrt)");
    for (int i = 0; i < 4; ++i) {
      if (!TakeOneOf("0123456789abcdefABCDEF")) return false;
    }
    return true;
  }

  bool TakeNumber() {
    Take("-");
    if (!Take("0") && !TakeRunOf(kDigits)) return false;
    if (Take(".") && !TakeRunOf(kDigits)) return false;
    if (!TakeOneOf("eE")) return true;
    TakeOneOf("+-");
    return TakeRunOf(kDigits);
  }

  // White space may precede it.
  bool TakePunctuation(char mark) {
    SkipSpace();
    return Take({&mark, 1});
  }

  void SkipSpace() { TakeRunOf(" \t\r\n"); }

  bool Take(std::string_view word) { return Advance(rest_.starts_with(word) ? word.size() : 0); }

  bool TakeOneOf(std::string_view set) {
    return Advance(rest_.substr(0, 1).find_first_of(set) == 0 ? 1 : 0);
  }

  bool TakeRunOf(std::string_view set) {
    return Advance(std::min(rest_.find_first_not_of(set), rest_.size()));
  }

  bool Advance(size_t bytes) {
    rest_.remove_prefix(bytes);
    return bytes > 0;
  }

  std::string_view rest_;
  std::string closers_;  // The bracket that ends each open array or object, the innermost last.
};

}  // namespace

bool FollowsJsonGrammar(std::string_view text) { return JsonScanner(text).TakeDocument(); }

}  // namespace belfry

#include "common/base/json.h"

#include <fmt/format.h>
#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/serialize.hpp>
#include <limits>

#include "absl/strings/ascii.h"
#include "common/base/text.h"

namespace belfry {
namespace {

namespace json = boost::json;

// The parser's handler, which keeps nothing. simdjson's validating parser would be faster, but it
// refuses integers beyond 64 bits, and those must pass untouched.
// NOLINTBEGIN(readability-identifier-naming): Boost.JSON chooses these names.
struct DiscardingHandler {
  static constexpr size_t kAny = std::numeric_limits<size_t>::max();
  static constexpr size_t max_object_size = kAny;
  static constexpr size_t max_array_size = kAny;
  static constexpr size_t max_key_size = kAny;
  static constexpr size_t max_string_size = kAny;

  static constexpr auto kGoOn = [](auto&&...) { return true; };
  static constexpr auto on_document_begin = kGoOn, on_document_end = kGoOn, on_object_begin = kGoOn,
                        on_object_end = kGoOn, on_array_begin = kGoOn, on_array_end = kGoOn,
                        on_bool = kGoOn, on_null = kGoOn;
  static constexpr auto kSkipText = [](json::string_view, auto&&...) { return true; };
  static constexpr auto on_key_part = kSkipText, on_key = kSkipText, on_string_part = kSkipText,
                        on_string = kSkipText, on_number_part = kSkipText,
                        on_comment_part = kSkipText, on_comment = kSkipText;
  static constexpr auto kSkipNumber = [](auto, json::string_view, auto&) { return true; };
  static constexpr auto on_int64 = kSkipNumber, on_uint64 = kSkipNumber, on_double = kSkipNumber;
};
// NOLINTEND(readability-identifier-naming)

// Detects half of a surrogate pair, as in text that was cut in the middle of an emoji. The parser
// reports that only as a syntax error.
bool EndsInHighSurrogate(std::string_view text) {
  constexpr size_t kEscapeBytes = 6;
  if (text.size() < kEscapeBytes) return false;
  const std::string escape = absl::AsciiStrToLower(Absl(text.substr(text.size() - kEscapeBytes)));
  return escape >= R"(\ud8)" && escape < R"(\udc)";
}

}  // namespace

std::optional<JsonFault> FindJsonFault(std::string_view text, size_t max_depth) {
  json::parse_options options;
  options.max_depth = max_depth;
  json::basic_parser<DiscardingHandler> parser(options);
  json::error_code error;
  const size_t read = parser.write_some(/*more=*/false, text.data(), text.size(), error);
  if (!error && read < text.size()) error = json::error::extra_data;
  if (!error) return std::nullopt;
  if (error == json::error::too_deep) {
    return JsonFault{fmt::format("JSON nested more than {} deep", max_depth), read,
                     /*too_deep=*/true};
  }
  std::string cause = text.starts_with("\xEF\xBB\xBF") ? "byte order mark" : error.message();
  if (EndsInHighSurrogate(text.substr(0, read))) cause = "half of a surrogate pair";
  return JsonFault{"not valid JSON: " + cause, read};
}

absl::Status CheckJson(std::string_view text, size_t max_depth) {
  const std::optional<JsonFault> fault = FindJsonFault(text, max_depth);
  if (!fault) return absl::OkStatus();
  if (fault->too_deep) return absl::InvalidArgumentError(fault->problem);
  const auto line_ends = std::ranges::count(text.substr(0, fault->offset), '\n');
  return absl::InvalidArgumentError(
      fmt::format("{} at byte {}{}", fault->problem, fault->offset,
                  line_ends == 0 ? "" : fmt::format(", line {}", line_ends + 1)));
}

std::string Quoted(std::string_view text) {
  std::string out;
  AppendQuoted(out, text);
  return out;
}

void AppendQuoted(std::string& out, std::string_view text) {
  // This runs for every frame, and names seldom need an escape.
  if (std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; })) {
    out += json::serialize(json::string_view(text));
    return;
  }
  out += '"';
  out += text;
  out += '"';
}

}  // namespace belfry

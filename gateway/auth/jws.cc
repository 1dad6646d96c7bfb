#include "gateway/auth/jws.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "common/base/text.h"

namespace belfry {
namespace {

namespace json = boost::json;

bool DecodePart(const std::string& part, json::object& object) {
  std::string text;
  json::error_code error;
  if (!absl::WebSafeBase64Unescape(part, &text)) return false;
  json::value value = json::parse(text, error);
  if (value.is_object()) object = std::move(value.get_object());
  return value.is_object();
}

}  // namespace

std::optional<Jws> Jws::Parse(std::string_view text) {
  std::vector<std::string> parts = absl::StrSplit(Absl(text), absl::MaxSplits('.', 3));
  Jws jws;
  if (parts.size() != 3 || !DecodePart(parts[0], jws.header) || !DecodePart(parts[1], jws.claims)) {
    return std::nullopt;
  }
  std::ranges::move(parts, jws.parts.begin());
  return jws;
}

std::string_view StringMember(const json::object& object, std::string_view name) {
  const json::value* member = object.if_contains(name);
  return member != nullptr && member->is_string() ? member->get_string() : std::string_view();
}

std::optional<absl::Time> TimeMember(const json::object& object, std::string_view name) {
  const json::value* member = object.if_contains(name);
  if (member == nullptr || !member->is_number()) return std::nullopt;
  return absl::UnixEpoch() + absl::Seconds(member->to_number<double>());
}

}  // namespace belfry

#include "gateway/http/list_query.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/base/clock.h"
#include "common/base/invalid_field.h"

namespace belfry {
namespace {

bool ParseTime(std::string text, google::protobuf::Timestamp& timestamp) {
  // RFC 3339 allows a space for the T, and a form encodes that as a plus.
  constexpr size_t kSeparator = 10;
  if (text.size() <= kSeparator || !absl::ascii_isdigit(text.front())) return false;
  if (text[kSeparator] == ' ' || text[kSeparator] == '+') text[kSeparator] = 'T';
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) return false;
  timestamp = ToTimestamp(time);
  timestamp.set_nanos(static_cast<int32_t>(absl::ToTimespec(time).tv_nsec));
  return true;
}

}  // namespace

absl::StatusOr<v1::ListRequest> ParseListQuery(const boost::urls::url_view& url) {
  v1::ListRequest request;
  // params() would turn the plus of a time zone into a space.
  for (const auto& param : url.encoded_params()) {
    const std::string name = param.key.decode();
    const std::string value = param.value.decode();
    if (value.empty() && (param.has_value || name != "unread")) continue;
    if (name == "unread") {
      bool unread = true;
      if (param.has_value && !absl::SimpleAtob(value, &unread)) {
        return InvalidField(name, "must be true or false");
      }
      request.set_unread(unread);
    } else if (name == "limit") {
      uint32_t limit = 0;
      if (!absl::SimpleAtoi(value, &limit)) limit = std::numeric_limits<uint32_t>::max();
      if (limit == 0 || !std::ranges::all_of(value, absl::ascii_isdigit)) {
        return InvalidField(name, "must be a whole number, 1 or more");
      }
      request.set_limit(limit);
    } else if (name == "before" || name == "after") {
      if (!ParseTime(value,
                     *(name == "before" ? request.mutable_before() : request.mutable_after()))) {
        return InvalidField(name, "must be an RFC 3339 time, such as 2030-01-31T12:00:00Z");
      }
    }
  }
  return request;
}

}  // namespace belfry

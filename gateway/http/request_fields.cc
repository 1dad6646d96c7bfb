#include "gateway/http/request_fields.h"

#include <fmt/format.h>
#include <algorithm>
#include <boost/url/encoding_opts.hpp>
#include <boost/url/pct_string_view.hpp>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/base/clock.h"
#include "common/base/ids.h"
#include "common/base/invalid_field.h"
#include "common/base/json.h"
#include "common/rpc/wire.h"
#include "google/protobuf/util/json_util.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

using pb::FieldDescriptor;

bool ParseTime(std::string text, pb::Timestamp& timestamp) {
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

// A number that is too large becomes the largest, since the broker caps each limit anyway.
template <typename Number>
std::optional<Number> ParseUnsigned(const std::string& text) {
  if (text.empty() || !std::ranges::all_of(text, absl::ascii_isdigit)) return std::nullopt;
  Number number = 0;
  return absl::SimpleAtoi(text, &number) ? number : std::numeric_limits<Number>::max();
}

template <typename Number>
absl::Status SetUnsigned(const FieldDescriptor& field, const std::string& text,
                         pb::Message& request,
                         void (pb::Reflection::*set)(pb::Message*, const FieldDescriptor*, Number)
                             const) {
  // Unless the field is `optional`, the broker would take 0 for no value, and apply a default.
  const Number least = field.has_presence() ? 0 : 1;
  const std::optional<Number> number = ParseUnsigned<Number>(text);
  if (!number || *number < least) {
    return InvalidField(field.name(), fmt::format("must be a whole number, {} or more", least));
  }
  (request.GetReflection()->*set)(&request, &field, *number);
  return absl::OkStatus();
}

// Sets `field` from its text in a URL, or adds to it if it is repeated.
absl::Status SetFromText(const FieldDescriptor& field, const std::string& text,
                         pb::Message& request) {
  const pb::Reflection& reflection = *request.GetReflection();
  const auto is_single = [&](FieldDescriptor::Type type) {
    return field.type() == type && !field.is_repeated();
  };
  if (field.type() == FieldDescriptor::TYPE_STRING) {
    if (!IsUtf8(text)) return InvalidField(field.name(), "must be UTF-8");
    field.is_repeated() ? reflection.AddString(&request, &field, text)
                        : reflection.SetString(&request, &field, text);
    return absl::OkStatus();
  }
  if (is_single(FieldDescriptor::TYPE_BOOL)) {
    bool value = false;
    if (!absl::SimpleAtob(text, &value)) return InvalidField(field.name(), "must be true or false");
    reflection.SetBool(&request, &field, value);
    return absl::OkStatus();
  }
  if (is_single(FieldDescriptor::TYPE_UINT32)) {
    return SetUnsigned(field, text, request, &pb::Reflection::SetUInt32);
  }
  if (is_single(FieldDescriptor::TYPE_UINT64)) {
    return SetUnsigned(field, text, request, &pb::Reflection::SetUInt64);
  }
  if (is_single(FieldDescriptor::TYPE_MESSAGE) &&
      field.message_type() == pb::Timestamp::descriptor()) {
    pb::Timestamp time;
    if (!ParseTime(text, time)) {
      return InvalidField(field.name(), "must be an RFC 3339 time, such as 2030-01-31T12:00:00Z");
    }
    reflection.MutableMessage(&request, &field)->CopyFrom(time);
    return absl::OkStatus();
  }
  return InvalidField(field.name(), "cannot be given in a URL");
}

// Returns whether the body and the query may fill `field`.
bool IsOpenField(const FieldDescriptor& field, const PathParams& path) {
  return field.name() != "user" && std::ranges::count(path, std::string_view(field.name()),
                                                      &PathParams::value_type::first) == 0;
}

absl::Status FillFromBody(const PathParams& path, std::string_view body, pb::Message& request) {
  const pb::Descriptor& type = *request.GetDescriptor();
  bool has_open_field = false;
  for (int i = 0; i < type.field_count(); ++i) has_open_field |= IsOpenField(*type.field(i), path);
  if (body.empty() || !has_open_field) return absl::OkStatus();
  if (const absl::Status json = CheckJson(body); !json.ok()) return InvalidField("body", json);
  const auto parsed = pb::util::JsonStringToMessage({body.data(), body.size()}, &request);
  if (!parsed.ok()) {
    // Protobuf's message quotes the body, and may cut a character in two.
    const std::string why(parsed.message());
    return InvalidField("body", IsUtf8(why) ? why : "does not have the fields of this request");
  }
  if (const FieldDescriptor* user = type.FindFieldByName("user")) {
    request.GetReflection()->ClearField(&request, user);
  }
  return absl::OkStatus();
}

// In a string, a plus stands for a space, as URLSearchParams writes it. In a time, it is the sign
// of the offset.
std::string DecodeQueryValue(const FieldDescriptor& field, boost::urls::pct_string_view value) {
  boost::urls::encoding_opts options;
  options.space_as_plus = field.type() == FieldDescriptor::TYPE_STRING;
  return value.decode(options);
}

absl::Status FillFromQuery(const PathParams& path, const boost::urls::url_view& url,
                           pb::Message& request) {
  for (const auto& param : url.encoded_params()) {
    const FieldDescriptor* field = request.GetDescriptor()->FindFieldByName(param.key.decode());
    if (field == nullptr || !IsOpenField(*field, path)) continue;
    const bool bare_flag = !param.has_value && field->type() == FieldDescriptor::TYPE_BOOL;
    const std::string text = bare_flag ? "true" : DecodeQueryValue(*field, param.value);
    if (text.empty()) continue;
    if (absl::Status status = SetFromText(*field, text, request); !status.ok()) return status;
  }
  return absl::OkStatus();
}

absl::Status FillFromPath(const PathParams& path, pb::Message& request) {
  for (const auto& [name, text] : path) {
    if (name == "id" && !IsUuid(text)) return InvalidField(name, "must be a UUID");
    const FieldDescriptor* field = request.GetDescriptor()->FindFieldByName(std::string(name));
    if (field == nullptr) return InvalidField(name, "is not a field of this request");
    if (absl::Status status = SetFromText(*field, text, request); !status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FillRequest(const PathParams& path, const boost::urls::url_view& url,
                         std::string_view body, pb::Message& request) {
  absl::Status status = FillFromBody(path, body, request);
  if (status.ok()) status = FillFromQuery(path, url, request);
  if (status.ok()) status = FillFromPath(path, request);
  return status;
}

}  // namespace belfry

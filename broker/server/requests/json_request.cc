#include "broker/server/requests/json_request.h"

#include <fmt/format.h>
#include <simdjson.h>
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "broker/server/requests/wire_reader.h"
#include "common/base/invalid_field.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/util/time_util.h"
#include "google/protobuf/util/type_resolver_util.h"

namespace belfry {
namespace {

namespace ondemand = simdjson::ondemand;
namespace pb = google::protobuf;

using Field = pb::FieldDescriptor;
using ondemand::json_type;

std::string_view RawJson(ondemand::value value) {
  if (value.type() == json_type::object) return value.get_object().value().raw_json();
  if (value.type() == json_type::array) return value.get_array().value().raw_json();
  return Std(absl::StripTrailingAsciiWhitespace(Absl(value.raw_json_token())));
}

// A number or a boolean may also be written as a string.
std::string_view ScalarText(ondemand::value value) {
  return value.type() == json_type::string ? value.get_string().value() : RawJson(value);
}

// As a varint holds it. 1.0 and 1e3 are integers too.
template <typename Integer>
std::optional<uint64_t> ParseInteger(std::string_view text) {
  if (Integer exact = 0; absl::SimpleAtoi(Absl(text), &exact)) return exact;
  double real = 0;
  if (!absl::SimpleAtod(Absl(text), &real) || real != std::trunc(real) ||
      real < static_cast<double>(std::numeric_limits<Integer>::min()) ||
      real >= std::ldexp(1, std::numeric_limits<Integer>::digits)) {
    return std::nullopt;
  }
  return static_cast<Integer>(real);
}

const Field* FindField(const pb::Descriptor& type, std::string_view name) {
  for (int i = 0; i < type.field_count(); ++i) {
    if (type.field(i)->name() == name || type.field(i)->json_name() == name) return type.field(i);
  }
  return nullptr;
}

bool IsTimestamp(const Field& field) { return field.message_type() == pb::Timestamp::descriptor(); }

bool NeedsProtobufsParser(const Field& field) {
  switch (field.type()) {
    case Field::TYPE_STRING:
    case Field::TYPE_BYTES:
    case Field::TYPE_BOOL:
    case Field::TYPE_INT32:
    case Field::TYPE_INT64:
    case Field::TYPE_UINT32:
    case Field::TYPE_UINT64:
      return false;
    case Field::TYPE_MESSAGE:
      return field.is_map() || (field.message_type()->file()->package() == "google.protobuf" &&
                                !IsTimestamp(field) && !IsDataField(field));
    default:
      return true;
  }
}

// Each method returns false after a fault. Any of them may throw simdjson_error.
class Transcoder {
 public:
  absl::StatusOr<std::string> Run(const pb::Descriptor& type, ondemand::value request) && {
    if (Members(type, request)) return std::move(out_);
    if (fields_ > EncodedRequest::kMaxFields) return TooManyFields();
    // The path starts with a dot.
    return InvalidField(std::string_view(path_).substr(1), problem_);
  }

 private:
  bool Members(const pb::Descriptor& type, ondemand::value object) {
    if (object.type() != json_type::object) return Fail("must be an object");
    absl::InlinedVector<const pb::OneofDescriptor*, 2> chosen;
    for (ondemand::field member : object.get_object()) {
      const std::string_view name = member.unescaped_key();
      const Field* field = FindField(type, name);
      if (field == nullptr) return Fail(type.name() + " has no such field", name);
      if (member.value().type() == json_type::null) continue;
      if (const pb::OneofDescriptor* oneof = field->real_containing_oneof()) {
        if (std::ranges::count(chosen, oneof) > 0) {
          return Fail(fmt::format("only one {} may be set", oneof->name()), name);
        }
        chosen.push_back(oneof);
      }
      const bool read = NeedsProtobufsParser(*field) ? Delegate(*field, member.value())
                                                     : Values(*field, member.value());
      if (!read) return Within(fmt::format(".{}", name));
    }
    return true;
  }

  // As in Protobuf's parser, a lone value is a list of one, lists of lists are flattened, and a
  // null item is skipped.
  bool Values(const Field& field, ondemand::value value) {
    if (!field.is_repeated() || value.type() != json_type::array) return Value(field, value);
    size_t index = 0;
    for (ondemand::value item : value.get_array()) {
      if (item.type() != json_type::null && !Values(field, item)) {
        return Within(fmt::format("[{}]", index));
      }
      ++index;
    }
    return true;
  }

  bool Value(const Field& field, ondemand::value value) {
    if (++fields_ > EncodedRequest::kMaxFields) return false;
    switch (field.cpp_type()) {
      case Field::CPPTYPE_STRING:
        return String(field, value);
      case Field::CPPTYPE_MESSAGE:
        return Message(field, value);
      case Field::CPPTYPE_INT32:
        return Integer<int32_t>(field, value);
      case Field::CPPTYPE_INT64:
        return Integer<int64_t>(field, value);
      case Field::CPPTYPE_UINT32:
        return Integer<uint32_t>(field, value);
      case Field::CPPTYPE_UINT64:
        return Integer<uint64_t>(field, value);
      default:
        return Bool(field, value);
    }
  }

  bool String(const Field& field, ondemand::value value) {
    if (value.type() != json_type::string) return Fail("must be a string");
    const std::string_view text = value.get_string();
    if (field.type() == Field::TYPE_STRING) return AddBytes(field, text);
    std::string bytes;
    const bool decoded =
        absl::Base64Unescape(Absl(text), &bytes) || absl::WebSafeBase64Unescape(Absl(text), &bytes);
    return decoded ? AddBytes(field, bytes) : Fail("must be in base64");
  }

  bool Bool(const Field& field, ondemand::value value) {
    bool flag = false;
    const bool read =
        value.type() != json_type::number && absl::SimpleAtob(Absl(ScalarText(value)), &flag);
    return read ? AddVarint(field, flag ? 1 : 0) : Fail("must be true or false");
  }

  template <typename Type>
  bool Integer(const Field& field, ondemand::value value) {
    if (const std::optional<uint64_t> number = ParseInteger<Type>(ScalarText(value))) {
      return AddVarint(field, *number);
    }
    return Fail(fmt::format("must be an integer from {} to {}", std::numeric_limits<Type>::min(),
                            std::numeric_limits<Type>::max()));
  }

  bool Message(const Field& field, ondemand::value value) {
    if (IsTimestamp(field)) return Timestamp(field, value);
    if (IsDataField(field)) {
      return value.type() == json_type::object ? AddBytes(field, RawJson(value))
                                               : Fail("must be an object");
    }
    AddTag(field, WireType::kBytes);
    const size_t start = out_.size();
    if (!Members(*field.message_type(), value)) return false;
    out_.insert(start, Varint(out_.size() - start));
    return true;
  }

  bool Timestamp(const Field& field, ondemand::value value) {
    pb::Timestamp time;
    if (value.type() == json_type::string &&
        pb::util::TimeUtil::FromString(std::string(value.get_string().value()), &time)) {
      return AddBytes(field, time.SerializeAsString());
    }
    return Fail("must be a time in RFC 3339, such as \"2030-01-31T12:00:00Z\"");
  }

  // Protobuf encodes a message that has this field alone, and encodings may be laid end to end.
  bool Delegate(const Field& field, ondemand::value value) {
    const std::string prefix = "type.googleapis.com";  // Well-known types need this one.
    if (!types_) {
      types_.reset(pb::util::NewTypeResolverForDescriptorPool(prefix, field.file()->pool()));
    }
    std::string encoded;
    const auto status = pb::util::JsonToBinaryString(
        types_.get(), prefix + "/" + field.containing_type()->full_name(),
        fmt::format(R"({{"{}":{}}})", field.name(), RawJson(value)), &encoded);
    out_ += encoded;
    return status.ok() || Fail(std::string(status.message()));
  }

  static std::string Varint(uint64_t value) {
    std::array<uint8_t, 10> bytes{};
    return {bytes.data(), pb::io::CodedOutputStream::WriteVarint64ToArray(value, bytes.data())};
  }

  void AddTag(const Field& field, WireType type) {
    out_ += Varint(static_cast<uint64_t>(field.number()) << 3 | static_cast<uint64_t>(type));
  }

  bool AddVarint(const Field& field, uint64_t value) {
    AddTag(field, WireType::kVarint);
    out_ += Varint(value);
    return true;
  }

  bool AddBytes(const Field& field, std::string_view bytes) {
    AddTag(field, WireType::kBytes);
    (out_ += Varint(bytes.size())) += bytes;
    return true;
  }

  bool Fail(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }

  bool Fail(std::string problem, std::string_view member) {
    Fail(std::move(problem));
    return Within(fmt::format(".{}", member));
  }

  // Adds a step to the front of the path to the fault, on the way out.
  bool Within(const std::string& step) {
    path_.insert(0, step);
    return false;
  }

  std::string out_;
  int fields_ = 0;
  std::string path_;
  std::string problem_;
  std::unique_ptr<pb::util::TypeResolver> types_;
};

absl::StatusOr<std::string> Transcode(const pb::Descriptor& type, std::string json) {
  // simdjson checks only what it is asked for, and does not say where a fault is.
  if (absl::Status status = CheckJson(json, 2 * kMaxJsonDepth); !status.ok()) return status;
  json.reserve(json.size() + simdjson::SIMDJSON_PADDING);
  ondemand::parser parser;
  try {
    ondemand::document document = parser.iterate(json.data(), json.size(), json.capacity());
    if (document.type() != json_type::object) {
      return absl::InvalidArgumentError("the request must be a JSON object");
    }
    return Transcoder().Run(type, document.get_value());
  } catch (const simdjson::simdjson_error& error) {
    return absl::InvalidArgumentError(fmt::format("not valid JSON: {}", error.what()));
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const EncodedRequest>> RequestFromJson(const pb::Descriptor& type,
                                                                      std::string json) {
  absl::StatusOr<std::string> bytes = Transcode(type, std::move(json));
  if (!bytes.ok()) return bytes.status();
  bytes->shrink_to_fit();  // A call that waits is charged its size.
  return EncodedRequest::Check(type, *std::move(bytes), EncodedRequest::DataFormat::kJson);
}

}  // namespace belfry

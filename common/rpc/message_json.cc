#include "common/rpc/message_json.h"

#include <fmt/format.h>
#include <cmath>
#include <map>

#include "absl/strings/escaping.h"
#include "common/base/clock.h"
#include "common/base/json.h"
#include "google/protobuf/struct.pb.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

using Field = pb::FieldDescriptor;

class JsonWriter {
 public:
  explicit JsonWriter(Unset unset) : unset_(unset) {}

  void WriteMessage(const pb::Message& message) {
    if (const auto* object = dynamic_cast<const pb::Struct*>(&message)) return WriteStruct(*object);
    if (const auto* value = dynamic_cast<const pb::Value*>(&message)) return WriteValue(*value);
    if (const auto* time = dynamic_cast<const pb::Timestamp*>(&message)) {
      return AppendQuoted(out_, ToRfc3339(FromTimestamp(ToTimestamp(FromTimestamp(*time)))));
    }
    out_ += '{';
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      WriteField(message, message.GetDescriptor()->field(i));
    }
    out_ += '}';
  }

  absl::StatusOr<std::string> Finish() && {
    if (!finite_) return absl::InvalidArgumentError("JSON has no NaN or infinity");
    return std::move(out_);
  }

 private:
  static constexpr int kSingular = -1;

  void WriteField(const pb::Message& message, const Field* field) {
    const pb::Reflection& reflection = *message.GetReflection();
    const bool unset = field->has_presence() && !reflection.HasField(message, field);
    if (unset && (unset_ == Unset::kOmit || field->real_containing_oneof() != nullptr)) return;
    Key(field->name());
    if (unset) return Plain("null");
    if (!field->is_repeated()) return WriteOne(message, field, kSingular);
    out_ += field->is_map() ? '{' : '[';
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      Separate();
      field->is_map() ? WriteEntry(reflection.GetRepeatedMessage(message, field, i))
                      : WriteOne(message, field, i);
    }
    out_ += field->is_map() ? '}' : ']';
  }

  void WriteEntry(const pb::Message& entry) {
    const Field* key = entry.GetDescriptor()->map_key();
    const std::string_view quote = key->cpp_type() == Field::CPPTYPE_STRING ? "" : "\"";
    out_ += quote;
    WriteOne(entry, key, kSingular);
    out_.append(quote) += ':';
    WriteOne(entry, entry.GetDescriptor()->map_value(), kSingular);
  }

  void WriteOne(const pb::Message& message, const Field* field, int index) {
    using R = pb::Reflection;
    const R& reflection = *message.GetReflection();
    const auto get = [&](auto singular, auto repeated) {
      return index == kSingular ? (reflection.*singular)(message, field)
                                : (reflection.*repeated)(message, field, index);
    };
    switch (field->cpp_type()) {
      case Field::CPPTYPE_INT32:
        return Plain(get(&R::GetInt32, &R::GetRepeatedInt32));
      case Field::CPPTYPE_INT64:
        return Plain(get(&R::GetInt64, &R::GetRepeatedInt64));
      case Field::CPPTYPE_UINT32:
        return Plain(get(&R::GetUInt32, &R::GetRepeatedUInt32));
      case Field::CPPTYPE_UINT64:
        return Plain(get(&R::GetUInt64, &R::GetRepeatedUInt64));
      case Field::CPPTYPE_BOOL:
        return Plain(get(&R::GetBool, &R::GetRepeatedBool));
      case Field::CPPTYPE_DOUBLE:
        return Real(get(&R::GetDouble, &R::GetRepeatedDouble));
      case Field::CPPTYPE_FLOAT:
        return Real(get(&R::GetFloat, &R::GetRepeatedFloat));
      case Field::CPPTYPE_ENUM:
        return AppendQuoted(out_, get(&R::GetEnum, &R::GetRepeatedEnum)->name());
      case Field::CPPTYPE_STRING: {
        const std::string text = get(&R::GetString, &R::GetRepeatedString);
        return AppendQuoted(out_,
                            field->type() == Field::TYPE_BYTES ? absl::Base64Escape(text) : text);
      }
      case Field::CPPTYPE_MESSAGE:
        return WriteMessage(index == kSingular
                                ? reflection.GetMessage(message, field)
                                : reflection.GetRepeatedMessage(message, field, index));
    }
  }

  void WriteStruct(const pb::Struct& object) {
    std::map<std::string_view, const pb::Value*> sorted;
    for (const auto& [key, value] : object.fields()) sorted.emplace(key, &value);
    out_ += '{';
    for (const auto& [key, value] : sorted) {
      Key(key);
      WriteValue(*value);
    }
    out_ += '}';
  }

  void WriteValue(const pb::Value& value) {
    switch (value.kind_case()) {
      case pb::Value::KIND_NOT_SET:
      case pb::Value::kNullValue:
        return Plain("null");
      case pb::Value::kNumberValue:
        return Real(value.number_value());
      case pb::Value::kStringValue:
        return AppendQuoted(out_, value.string_value());
      case pb::Value::kBoolValue:
        return Plain(value.bool_value());
      case pb::Value::kStructValue:
        return WriteStruct(value.struct_value());
      case pb::Value::kListValue:
        out_ += '[';
        for (const pb::Value& item : value.list_value().values()) {
          Separate();
          WriteValue(item);
        }
        out_ += ']';
        return;
    }
  }

  void Plain(auto value) { fmt::format_to(std::back_inserter(out_), "{}", value); }

  void Real(auto value) {
    finite_ = finite_ && std::isfinite(value);
    Plain(value);
  }

  void Separate() {
    if (out_.back() != '{' && out_.back() != '[') out_ += ',';
  }

  void Key(std::string_view key) {
    Separate();
    AppendQuoted(out_, key);
    out_ += ':';
  }

  Unset unset_;
  std::string out_;
  bool finite_ = true;
};

}  // namespace

absl::StatusOr<std::string> ToJson(const pb::Message& message, Unset unset) {
  JsonWriter writer(unset);
  writer.WriteMessage(message);
  return std::move(writer).Finish();
}

}  // namespace belfry

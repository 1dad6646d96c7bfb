#include "broker/bus/message_json.h"

#include <fmt/format.h>
#include <cmath>
#include <map>

#include "common/json.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

// Protobuf's own printer gives up far short of the depth that a body may have.
class Writer {
 public:
  void Write(const pb::Struct& object) {
    std::map<std::string_view, const pb::Value*> sorted;
    for (const auto& [key, value] : object.fields()) sorted.emplace(key, &value);
    out_ += '{';
    for (const auto& [key, value] : sorted) {
      Key(key);
      Write(*value);
    }
    out_ += '}';
  }

  absl::StatusOr<std::string> Finish() && {
    if (!finite_) return absl::InvalidArgumentError("JSON has no NaN or infinity");
    return std::move(out_);
  }

 private:
  void Write(const pb::Value& value) {
    switch (value.kind_case()) {
      case pb::Value::KIND_NOT_SET:
      case pb::Value::kNullValue:
        out_ += "null";
        return;
      case pb::Value::kNumberValue:
        finite_ = finite_ && std::isfinite(value.number_value());
        return Scalar(value.number_value());
      case pb::Value::kStringValue:
        return AppendQuoted(out_, value.string_value());
      case pb::Value::kBoolValue:
        return Scalar(value.bool_value());
      case pb::Value::kStructValue:
        return Write(value.struct_value());
      case pb::Value::kListValue:
        out_ += '[';
        for (const pb::Value& item : value.list_value().values()) {
          Separate();
          Write(item);
        }
        out_ += ']';
        return;
    }
  }

  void Scalar(auto value) { fmt::format_to(std::back_inserter(out_), "{}", value); }

  void Separate() {
    if (out_.back() != '{' && out_.back() != '[') out_ += ',';
  }

  void Key(std::string_view key) {
    Separate();
    AppendQuoted(out_, key);
    out_ += ':';
  }

  std::string out_;
  bool finite_ = true;
};

}  // namespace

absl::StatusOr<std::string> ToJson(const pb::Struct& object) {
  Writer writer;
  writer.Write(object);
  return std::move(writer).Finish();
}

}  // namespace belfry

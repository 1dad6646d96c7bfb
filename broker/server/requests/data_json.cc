#include "broker/server/requests/data_json.h"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <simdjson.h>
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "broker/server/requests/wire_reader.h"
#include "common/base/json.h"
#include "common/rpc/wire.h"
#include "google/protobuf/struct.pb.h"

namespace belfry {
namespace {

namespace ondemand = simdjson::ondemand;
namespace pb = google::protobuf;

// Writes JSON with sorted keys. Every value is followed by a comma, which closing its container
// takes back. After the first fault, ok() is false and the caller should stop.
class SortedWriter {
 public:
  explicit SortedWriter(size_t max_bytes) : max_bytes_(max_bytes) {}

  bool ok() const { return fault_.empty() && out_.size() <= max_bytes_ + 1; }
  void Fail(std::string_view why) {
    if (fault_.empty()) fault_ = why;
  }

  void Null() { out_ += "null,"; }
  void Bool(bool value) { out_ += value ? "true," : "false,"; }
  void String(std::string_view text) {
    AppendQuoted(out_, text);
    out_ += ',';
  }
  void Number(double value) {
    if (!std::isfinite(value)) return Fail("JSON has no NaN or infinity");
    // An integer gives the same text as its double, several times faster.
    const bool whole = std::abs(value) < 1e15 &&
                       value == static_cast<double>(static_cast<int64_t>(value)) &&
                       (value != 0 || !std::signbit(value));
    std::array<char, 32> text;  // NOLINT(*-member-init): written before it is read.
    char* end = whole ? fmt::format_to(text.data(), FMT_COMPILE("{}"), static_cast<int64_t>(value))
                      : fmt::format_to(text.data(), FMT_COMPILE("{}"), value);
    *end = ',';
    out_.append(text.data(), end + 1 - text.data());
  }

  // `write_items` writes values.
  void List(auto write_items) {
    Open('[');
    write_items();
    Close(']');
  }

  // `write_members` calls Key before each value.
  void Object(auto write_members) {
    Open('{');
    const size_t first = members_.size();
    write_members();
    if (ok()) Sort(std::span(members_).subspan(first));
    members_.resize(first);
    Close('}');
  }

  // `key` must stay valid until its object is complete.
  void Key(std::string_view key) {
    members_.push_back({key, out_.size()});
    AppendQuoted(out_, key);
    out_ += ':';
  }

  absl::StatusOr<std::string> Finish() && {
    if (!fault_.empty()) return absl::InvalidArgumentError(fault_);
    if (!ok()) return TooLarge();
    out_.pop_back();
    return std::move(out_);
  }

 private:
  struct Member {
    std::string_view key;
    size_t begin = 0;  // In `out_`.
    size_t size = 0;   // Set by Sort.
  };

  absl::Status TooLarge() const {
    return absl::InvalidArgumentError(fmt::format(
        "as JSON, the body has more bytes than MAX_EVENT_BYTES, which is {}", max_bytes_));
  }

  void Open(char bracket) {
    if (++depth_ > kMaxJsonDepth) Fail(fmt::format("JSON nested more than {} deep", kMaxJsonDepth));
    out_ += bracket;
  }

  void Close(char bracket) {
    --depth_;
    if (out_.back() == ',') out_.pop_back();
    (out_ += bracket) += ',';
  }

  // Rewrites the end of `out_`, where `members` lie.
  void Sort(std::span<Member> members) {
    if (std::ranges::adjacent_find(members, std::greater_equal(), &Member::key) == members.end()) {
      return;
    }
    const size_t start = members.front().begin;
    for (size_t i = 0; i < members.size(); ++i) {
      const size_t end = i + 1 < members.size() ? members[i + 1].begin : out_.size();
      members[i].size = end - members[i].begin;
    }
    std::ranges::sort(members, {}, [](const Member& it) { return std::pair(it.key, it.begin); });
    unsorted_.assign(out_, start);
    out_.resize(start);
    for (size_t i = 0; i < members.size(); ++i) {
      if (i + 1 < members.size() && members[i + 1].key == members[i].key) continue;
      out_.append(unsorted_, members[i].begin - start, members[i].size);
    }
  }

  size_t max_bytes_;
  size_t depth_ = 0;
  std::string out_;
  std::string unsorted_;
  std::string fault_;
  std::vector<Member> members_;  // Of every object that is open, the outermost first.
};

class StructReader {
 public:
  explicit StructReader(SortedWriter& out) : out_(out) {}

  void Object(std::string_view encoded) {
    out_.Object([&] {
      ForEachField(encoded, [&](const Field& field) {
        if (field.IsBytes(pb::Struct::kFieldsFieldNumber)) Member(field.bytes);
      });
    });
  }

 private:
  using Field = WireReader::Field;

  // The fields of any map's entry.
  static constexpr int kEntryKey = 1;
  static constexpr int kEntryValue = 2;

  void ForEachField(std::string_view encoded, auto visit) {
    WireReader reader(encoded);
    while (out_.ok()) {
      const Field* field = reader.Next();
      if (field == nullptr) break;
      visit(*field);
    }
    if (reader.broken()) out_.Fail("its encoding is broken");
  }

  std::string_view Text(std::string_view bytes) {
    if (IsUtf8(bytes)) return bytes;
    out_.Fail("a string is not UTF-8");
    return {};
  }

  void Member(std::string_view entry) {
    std::string_view key;
    std::string_view value;
    ForEachField(entry, [&](const Field& field) {
      if (field.IsBytes(kEntryKey)) key = field.bytes;
      if (field.IsBytes(kEntryValue)) value = field.bytes;
    });
    out_.Key(Text(key));
    Value(value);
  }

  void List(std::string_view encoded) {
    out_.List([&] {
      ForEachField(encoded, [&](const Field& field) {
        if (field.IsBytes(pb::ListValue::kValuesFieldNumber)) Value(field.bytes);
      });
    });
  }

  static bool IsKind(const Field& field) {
    switch (field.number) {
      case pb::Value::kNullValue:
      case pb::Value::kBoolValue:
        return field.type == WireType::kVarint;
      case pb::Value::kNumberValue:
        return field.type == WireType::kFixed64;
      case pb::Value::kStringValue:
      case pb::Value::kStructValue:
      case pb::Value::kListValue:
        return field.type == WireType::kBytes;
      default:
        return false;
    }
  }

  void Value(std::string_view encoded) {
    Field kind;
    ForEachField(encoded, [&](const Field& field) {
      if (IsKind(field)) kind = field;
    });
    switch (static_cast<pb::Value::KindCase>(kind.number)) {
      case pb::Value::KIND_NOT_SET:
      case pb::Value::kNullValue:
        return out_.Null();
      case pb::Value::kNumberValue:
        return out_.Number(std::bit_cast<double>(kind.value));
      case pb::Value::kStringValue:
        return out_.String(Text(kind.bytes));
      case pb::Value::kBoolValue:
        return out_.Bool(kind.value != 0);
      case pb::Value::kStructValue:
        return Object(kind.bytes);
      case pb::Value::kListValue:
        return List(kind.bytes);
    }
  }

  SortedWriter& out_;
};

// Throws simdjson_error.
void CopyJson(ondemand::value value, SortedWriter& out) {
  switch (value.type().value()) {
    case ondemand::json_type::null:
      return out.Null();
    case ondemand::json_type::boolean:
      return out.Bool(value.get_bool());
    case ondemand::json_type::string:
      return out.String(value.get_string());
    case ondemand::json_type::number: {
      double number = 0;
      if (value.get(number) != simdjson::SUCCESS)
        return out.Fail("a number is too large for a double");
      return out.Number(number);
    }
    case ondemand::json_type::array:
      return out.List([&] {
        for (const ondemand::value item : value.get_array()) {
          if (out.ok()) CopyJson(item, out);
          if (!out.ok()) return;
        }
      });
    case ondemand::json_type::object:
      return out.Object([&] {
        for (ondemand::field member : value.get_object()) {
          out.Key(member.unescaped_key());
          if (out.ok()) CopyJson(member.value(), out);
          if (!out.ok()) return;
        }
      });
  }
}

}  // namespace

absl::StatusOr<std::string> DataFromStruct(std::string_view encoded, size_t max_bytes) {
  SortedWriter out(max_bytes);
  StructReader(out).Object(encoded);
  return std::move(out).Finish();
}

absl::StatusOr<std::string> DataFromJson(std::string_view text, size_t max_bytes) {
  SortedWriter out(max_bytes);
  const simdjson::padded_string padded(text);
  ondemand::parser parser;
  try {
    ondemand::document document = parser.iterate(padded);
    CopyJson(document.get_value(), out);
  } catch (const simdjson::simdjson_error& error) {
    out.Fail(fmt::format("not valid JSON: {}", error.what()));
  }
  return std::move(out).Finish();
}

}  // namespace belfry

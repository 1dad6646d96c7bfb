#include "common/runtime/json_file.h"

#include <fmt/format.h>
#include <algorithm>

#include "absl/strings/str_replace.h"
#include "common/base/json.h"
#include "common/base/text.h"

namespace belfry {

JsonFile::JsonFile(std::string_view text) : text_(text) {
  // This says where a syntax error is. simdjson does not, but it keeps repeated keys.
  if (const std::optional<JsonFault> fault = FindJsonFault(text)) {
    RejectAt(fault->offset, fault->problem);
  } else if (const auto error = parser_.parse(text_).get(root_.emplace())) {
    root_.reset();
    RejectAt(0, simdjson::error_message(error));
  }
}

size_t JsonFile::OffsetOf(std::string_view pointer) const {
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document;
  simdjson::ondemand::value value;
  if (pointer.empty() || parser.iterate(text_).get(document) != simdjson::SUCCESS ||
      document.at_pointer(pointer).get(value) != simdjson::SUCCESS) {
    return 0;
  }
  return value.raw_json_token().data() - text_.data();
}

void JsonFile::RejectAt(size_t offset, std::string_view problem) {
  const std::string_view before = std::string_view(text_).substr(0, offset);
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  status_.Update(absl::InvalidArgumentError(fmt::format(
      "line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
      std::ranges::count_if(before.substr(before.rfind('\n') + 1), starts_character) + 1,
      problem)));
}

const JsonFile::Value& JsonFile::Value::Object(
    std::initializer_list<std::string_view> known) const {
  simdjson::dom::object object;
  if (!element_ || element_->get(object) != simdjson::SUCCESS) {
    RejectType("an object");
    return *this;
  }
  StringSet seen;
  for (const auto [key, ignored] : object) {
    const Value at_key(*file_, name_, (*this)[key].pointer_, element_);
    if (std::ranges::find(known, key) == known.end()) {
      at_key.Reject(
          fmt::format("unknown key {}; the keys are {}", Quoted(key), fmt::join(known, ", ")));
      break;
    }
    if (!seen.emplace(key).second) at_key.Reject(Quoted(key) + " is given twice");
  }
  return *this;
}

JsonFile::Value JsonFile::Value::operator[](std::string_view key) const {
  Value member(*file_, fmt::format("{}{}{}", name_, name_.empty() ? "" : ".", key), pointer_,
               std::nullopt);
  if (simdjson::dom::element found; element_ && (*element_)[key].get(found) == simdjson::SUCCESS) {
    member.element_ = found;
    member.pointer_ += '/' + absl::StrReplaceAll(Absl(key), {{"~", "~0"}, {"/", "~1"}});
  }
  return member;
}

std::vector<JsonFile::Value> JsonFile::Value::List() const {
  simdjson::dom::array array;
  if (!element_ || element_->get(array) != simdjson::SUCCESS) {
    RejectType("a list");
    return {};
  }
  std::vector<Value> items;
  for (const simdjson::dom::element item : array) {
    items.push_back({*file_, fmt::format("{}[{}]", name_, items.size()),
                     fmt::format("{}/{}", pointer_, items.size()), item});
  }
  return items;
}

std::string JsonFile::Value::Text() const {
  std::string_view text;
  if (!element_ || element_->get(text) != simdjson::SUCCESS) RejectType("a string");
  return std::string(text);
}

bool JsonFile::Value::Boolean() const {
  bool flag = false;
  if (element_ && element_->get(flag) != simdjson::SUCCESS) {
    RejectType("true or false, without quotes");
  }
  return flag;
}

void JsonFile::Value::RejectType(std::string_view wanted) const {
  Reject(fmt::format("{}must be {}", present() ? "" : "is required, and ", wanted));
}

void JsonFile::Value::Reject(std::string_view problem) const {
  if (!file_->status_.ok()) return;
  file_->RejectAt(file_->OffsetOf(pointer_),
                  fmt::format("{}: {}", name_.empty() ? "the top level" : name_, problem));
}

}  // namespace belfry

#pragma once

#include <simdjson.h>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace belfry {

// Reads the text of a JSON file that a person has written, strictly. The getters never fail. They
// record the first fault, so read everything and then check status(), which says for example:
//
//   line 3, column 17: namespaces[1].gate: is required, and must be a string
class JsonFile {
 public:
  // A place in the file, which may be one that the file leaves out. It must not outlive the file.
  class Value {
   public:
    bool present() const { return element_.has_value(); }

    // Requires an object with no key outside `known`, and none twice.
    const Value& Object(std::initializer_list<std::string_view> known) const;
    Value operator[](std::string_view key) const;
    // These two require a value of their type.
    std::vector<Value> List() const;
    std::string Text() const;
    // False if it is left out.
    bool Boolean() const;

    // Records a fault that the getters cannot see. `problem` must not quote a secret.
    void Reject(std::string_view problem) const;

   private:
    friend class JsonFile;

    Value(JsonFile& file, std::string name, std::string pointer,
          std::optional<simdjson::dom::element> element)
        : file_(&file), name_(std::move(name)), pointer_(std::move(pointer)), element_(element) {}

    // As in "is required, and must be a list".
    void RejectType(std::string_view wanted) const;

    JsonFile* file_;
    std::string name_;     // As in namespaces[1].gate.
    std::string pointer_;  // A JSON Pointer to it, or if it is left out, to what should hold it.
    std::optional<simdjson::dom::element> element_;
  };

  explicit JsonFile(std::string_view text);

  Value root() { return {*this, "", "", root_}; }
  const absl::Status& status() const { return status_; }

 private:
  size_t OffsetOf(std::string_view pointer) const;
  void RejectAt(size_t offset, std::string_view problem);

  simdjson::padded_string text_;
  simdjson::dom::parser parser_;
  std::optional<simdjson::dom::element> root_;
  absl::Status status_;
};

}  // namespace belfry

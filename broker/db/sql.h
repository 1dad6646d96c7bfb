#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

struct pg_result;

// Values on their way to and from PostgreSQL, in its text format.

namespace belfry {

// A statement's parameter. It is empty for NULL.
using SqlParam = std::optional<std::string>;

// `text` must contain no NUL byte.
inline SqlParam ToSql(std::string_view text) { return std::string(text); }
inline SqlParam ToSql(std::integral auto number) { return std::to_string(number); }
SqlParam ToSql(absl::Time time);

template <typename Value>
SqlParam ToSql(const std::optional<Value>& value) {
  return value ? ToSql(*value) : std::nullopt;
}

// Adds an element to an array literal that is still open.
void AppendSqlElement(std::string& array, const SqlParam& element);

template <typename Value>
SqlParam ToSql(const std::vector<Value>& values) {
  std::string array = "{";
  for (const Value& value : values) AppendSqlElement(array, ToSql(value));
  return std::move(array += '}');
}

inline std::optional<std::string_view> NullIfEmpty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

// A statement's result. A row, and any view of its text, is valid while the result or a copy lives.
class Rows {
 public:
  class Row {
   public:
    Row(const pg_result* result, int index) : result_(result), index_(index) {}

    bool IsNull(int column) const;
    // NULL reads as empty, 0 and false.
    std::string_view Text(int column) const;
    int64_t Integer(int column) const;
    std::vector<int64_t> Integers(int column) const;  // Reads an array.
    bool Boolean(int column) const { return Text(column) == "t"; }
    absl::Time Moment(int column, absl::Time if_null = absl::InfiniteFuture()) const;

    // A row is its own iterator.
    const Row& operator*() const { return *this; }
    void operator++() { ++index_; }
    bool operator==(const Row&) const = default;

   private:
    const pg_result* result_;
    int index_;
  };

  Rows() = default;
  explicit Rows(std::shared_ptr<pg_result> result) : result_(std::move(result)) {}

  int size() const;
  bool empty() const { return size() == 0; }
  // How many rows the statement inserted, updated or deleted.
  int64_t affected() const;

  // If the result is empty, every column of this row is NULL.
  Row front() const { return {empty() ? nullptr : result_.get(), 0}; }
  Row begin() const { return {result_.get(), 0}; }
  Row end() const { return {result_.get(), size()}; }

 private:
  std::shared_ptr<pg_result> result_;
};

}  // namespace belfry

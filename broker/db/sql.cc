#include "broker/db/sql.h"

#include <fmt/format.h>
#include <libpq-fe.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "common/base/clock.h"
#include "common/base/text.h"

namespace belfry {
namespace {

int64_t ToInteger(std::string_view text) {
  int64_t value = 0;
  return absl::SimpleAtoi(Absl(text), &value) ? value : 0;
}

}  // namespace

SqlParam ToSql(absl::Time time) { return ToRfc3339(time); }

void AppendSqlElement(std::string& array, const SqlParam& element) {
  if (array.size() > 1) array += ',';
  if (!element) {
    array += "NULL";
    return;
  }
  array += '"';
  array += absl::StrReplaceAll(*element, {{"\\", "\\\\"}, {"\"", "\\\""}});
  array += '"';
}

bool Rows::Row::IsNull(int column) const { return PQgetisnull(result_, index_, column) != 0; }

std::string_view Rows::Row::Text(int column) const {
  if (IsNull(column)) return {};
  return {PQgetvalue(result_, index_, column),
          static_cast<size_t>(PQgetlength(result_, index_, column))};
}

int64_t Rows::Row::Integer(int column) const { return ToInteger(Text(column)); }

std::vector<int64_t> Rows::Row::Integers(int column) const {
  std::vector<int64_t> values;
  for (const absl::string_view digits :
       absl::StrSplit(Absl(Text(column)), absl::ByAnyChar("{,}"), absl::SkipEmpty())) {
    values.push_back(ToInteger(Std(digits)));
  }
  return values;
}

absl::Time Rows::Row::Moment(int column, absl::Time if_null) const {
  absl::Time time;
  // Every transaction sets this spelling.
  return absl::ParseTime("%Y-%m-%d %H:%M:%E*S+00", Absl(Text(column)), &time, nullptr) ? time
                                                                                       : if_null;
}

int Rows::size() const { return PQntuples(result_.get()); }

int64_t Rows::affected() const { return ToInteger(PQcmdTuples(result_.get())); }

}  // namespace belfry

#include "broker/access/cut_offs.h"

namespace belfry {

void StoreCutOff(Transaction& tx, const std::string& user, absl::Time moment) {
  tx.Query(R"(
      INSERT INTO belfry.cut_offs AS c (user_id, cut_off_at) VALUES ($1, $2)
      ON CONFLICT (user_id) DO UPDATE SET cut_off_at = greatest(c.cut_off_at, $2))",
           user, moment);
}

std::vector<std::pair<std::string, absl::Time>> LoadCutOffs(Transaction& tx) {
  const Rows rows = tx.Query("SELECT user_id, cut_off_at FROM belfry.cut_offs");
  std::vector<std::pair<std::string, absl::Time>> cut_offs;
  cut_offs.reserve(rows.size());
  for (const Rows::Row row : rows) cut_offs.emplace_back(row.Text(0), row.Moment(1));
  return cut_offs;
}

}  // namespace belfry

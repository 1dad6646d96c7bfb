#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/text.h"

namespace belfry {

// One row of a program's table of settings.
struct Setting {
  std::string_view name;      // As in ADMIN_LISTEN.
  std::string_view fallback;  // The default; empty for none.
  std::string_view help;
  bool secret = false;
};

inline constexpr bool kSecret = true;

struct Address {
  std::string host;  // Without the brackets of an IPv6 address.
  uint16_t port = 0;

  std::string ToString() const;
};

// The values of a table of settings. Each comes from its flag (--admin_listen), else its variable
// (BELFRY_ADMIN_LISTEN), else its default. A secret has no flag, and may instead come from the file
// that BELFRY_<NAME>_FILE names. White space around a value is dropped, and empty means unset.
//
// The getters never fail. They record the first fault, so read everything, then check status().
class Settings {
 public:
  static absl::StatusOr<Settings> Load(std::span<const Setting> table, std::span<char*> argv);
  static std::string Help(std::span<const Setting> table);

  std::string Text(std::string_view name) const;
  // Returns the value split at commas and line ends.
  std::vector<std::string> List(std::string_view name) const;
  // Returns a list that must not be empty, and whose values must be fit to send as Bearer
  // credentials.
  std::vector<std::string> Keys(std::string_view name);
  int64_t Integer(std::string_view name, int64_t min, int64_t max);
  // Returns the value in lower case. It must be one of `words`.
  std::string OneOf(std::string_view name, std::initializer_list<std::string_view> words);
  bool Boolean(std::string_view name);
  Address HostAndPort(std::string_view name);

  // Records a fault if `name` is unset and `by` is set.
  void Require(std::string_view name, std::string_view by);
  // Records a fault that the getters cannot see. `problem` must not quote a secret.
  void Reject(std::string_view name, std::string_view problem);
  void Reject(const absl::Status& fault) { status_.Update(fault); }

  const absl::Status& status() const { return status_; }

 private:
  StringMap<std::string> values_;
  absl::Status status_;
};

// Returns the error with which a program refuses to start. It names the setting and says what is
// wrong.
absl::Status SettingError(std::string_view name, std::string_view problem);

// Returns the contents of a small text file, without any byte order mark.
absl::StatusOr<std::string> ReadTextFile(const std::string& path);

}  // namespace belfry

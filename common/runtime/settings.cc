#include "common/runtime/settings.h"

#include <fmt/format.h>
#include <getopt.h>
#include <simdjson.h>
#include <algorithm>
#include <boost/url/authority_view.hpp>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/base/json.h"

namespace belfry {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;

std::string Trimmed(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace(Absl(text)));
}

std::string FlagName(const Setting& setting) { return absl::AsciiStrToLower(Absl(setting.name)); }

std::string Variable(std::string_view name, std::string_view suffix = "") {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): settings are read before any thread starts.
  const char* value = std::getenv(fmt::format("BELFRY_{}{}", name, suffix).c_str());
  return value == nullptr ? "" : Trimmed(value);
}

absl::StatusOr<std::string> FromEnvironment(const Setting& setting) {
  std::string value = Variable(setting.name);
  const std::string path = setting.secret ? Variable(setting.name, "_FILE") : "";
  if (path.empty()) return value;
  const std::string file_variable = fmt::format("{}_FILE", setting.name);
  if (!value.empty()) {
    return SettingError(file_variable,
                        fmt::format("set this or BELFRY_{}, not both", setting.name));
  }
  const absl::StatusOr<std::string> contents = ReadTextFile(path);
  if (!contents.ok()) return SettingError(file_variable, Std(contents.status().message()));
  value = Trimmed(*contents);
  if (value.empty()) return SettingError(file_variable, Quoted(path) + " is empty");
  return value;
}

absl::StatusOr<StringMap<std::string>> ParseFlags(std::span<const Setting> table,
                                                  std::span<char*> argv) {
  constexpr int kFirstCode = 256;  // Above every character that getopt may return.
  std::vector<std::string> names;
  std::ranges::transform(table, std::back_inserter(names), FlagName);
  std::vector<option> options;
  options.reserve(names.size() + 1);
  for (const std::string& name : names) {
    options.push_back(
        {name.c_str(), required_argument, nullptr, kFirstCode + static_cast<int>(options.size())});
  }
  options.push_back({});

  StringMap<std::string> flags;
  const int argc = static_cast<int>(argv.size());
  optind = 0;
  for (int at = 1;; at = optind) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): settings are read before any thread starts.
    const int code = getopt_long(argc, argv.data(), "+:", options.data(), nullptr);
    if (code == -1 && optind >= argc) return flags;
    if (code < kFirstCode) {
      // Only the part before any `=` is quoted, since the rest may be a misplaced secret.
      const std::string_view word = argv[at];
      return absl::InvalidArgumentError(
          fmt::format("{} {}; see --help", Quoted(word.substr(0, word.find('='))),
                      code == ':' ? "needs a value" : "is not a known flag"));
    }
    const Setting& setting = table[code - kFirstCode];
    if (setting.secret) {
      return SettingError(setting.name, "a secret is never a flag; set the variable or its _FILE");
    }
    flags[setting.name] = Trimmed(optarg);
  }
}

}  // namespace

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

absl::StatusOr<Settings> Settings::Load(std::span<const Setting> table, std::span<char*> argv) {
  const absl::StatusOr<StringMap<std::string>> flags = ParseFlags(table, argv);
  if (!flags.ok()) return flags.status();
  Settings settings;
  for (const Setting& setting : table) {
    const auto flag = flags->find(setting.name);
    const absl::StatusOr<std::string> value =
        flag != flags->end() ? flag->second : FromEnvironment(setting);
    if (!value.ok()) return value.status();
    settings.values_[setting.name] = value->empty() ? setting.fallback : *value;
  }
  return settings;
}

std::string Settings::Help(std::span<const Setting> table) {
  std::string help;
  for (const Setting& setting : table) {
    help += setting.secret ? fmt::format("  BELFRY_{0} or BELFRY_{0}_FILE", setting.name)
                           : fmt::format("  --{} or BELFRY_{}", FlagName(setting), setting.name);
    if (!setting.fallback.empty()) help += fmt::format(" (default {})", setting.fallback);
    help += fmt::format("\n      {}\n", setting.help);
  }
  return help;
}

std::string Settings::Text(std::string_view name) const { return values_.at(name); }

std::vector<std::string> Settings::List(std::string_view name) const {
  std::vector<std::string> items =
      absl::StrSplit(values_.at(name), absl::ByAnyChar(",\r\n"), absl::SkipWhitespace());
  for (std::string& item : items) item = Trimmed(item);
  return items;
}

std::vector<std::string> Settings::Keys(std::string_view name) {
  std::vector<std::string> keys = List(name);
  if (keys.empty()) Reject(name, fmt::format("required; set it or BELFRY_{}_FILE", name));
  for (const std::string& key : keys) {
    if (!std::ranges::all_of(key, absl::ascii_isgraph)) {
      Reject(name, "a key must be printable ASCII without spaces; separate keys with commas");
    }
  }
  return keys;
}

int64_t Settings::Integer(std::string_view name, int64_t min, int64_t max) {
  int64_t value = 0;
  if (absl::SimpleAtoi(Text(name), &value) && value >= min && value <= max) return value;
  Reject(name, fmt::format("{} is not a whole number from {} to {}", Quoted(Text(name)), min, max));
  return min;
}

std::string Settings::OneOf(std::string_view name, std::initializer_list<std::string_view> words) {
  std::string word = absl::AsciiStrToLower(Text(name));
  if (std::ranges::count(words, word) > 0) return word;
  Reject(name, fmt::format("{} is not one of {}", Quoted(Text(name)), fmt::join(words, ", ")));
  return std::string(*words.begin());
}

bool Settings::Boolean(std::string_view name) {
  bool value = false;
  if (!absl::SimpleAtob(Text(name), &value)) {
    Reject(name, Quoted(Text(name)) + " is neither true nor false");
  }
  return value;
}

Address Settings::HostAndPort(std::string_view name) {
  const std::string text = Text(name);
  const auto authority = boost::urls::parse_authority(text);
  // Boost.URL's own port_number() wraps around.
  uint32_t port = 0;
  if (!authority || authority->has_userinfo() || authority->host().empty() ||
      !absl::SimpleAtoi(Absl(authority->port()), &port) || port > UINT16_MAX) {
    Reject(name, Quoted(text) + " is not a host and port, such as 0.0.0.0:8080 or [::]:8080");
    return {};
  }
  return {authority->host_address(), static_cast<uint16_t>(port)};
}

void Settings::Require(std::string_view name, std::string_view by) {
  if (Text(name).empty() && !Text(by).empty()) {
    Reject(name, fmt::format("required, since BELFRY_{} is set", by));
  }
}

void Settings::Reject(std::string_view name, std::string_view problem) {
  status_.Update(SettingError(name, problem));
}

absl::Status SettingError(std::string_view name, std::string_view problem) {
  return absl::InvalidArgumentError(fmt::format("BELFRY_{}: {}", name, problem));
}

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxFileBytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    return absl::InvalidArgumentError(
        fmt::format("cannot read {}: {}", Quoted(path), std::generic_category().message(errno)));
  }
  text.resize(file.gcount());
  if (text.size() > kMaxFileBytes) {
    return absl::InvalidArgumentError(Quoted(path) + " is larger than 1 MiB");
  }
  if (!simdjson::validate_utf8(text) || text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(Quoted(path) + " is not text in UTF-8; save it as UTF-8");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

}  // namespace belfry

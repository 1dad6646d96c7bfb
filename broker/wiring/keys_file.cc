#include "broker/wiring/keys_file.h"

#include <fmt/format.h>
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "common/base/ids.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/runtime/json_file.h"

namespace belfry {
namespace {

std::string ReadDigest(const JsonFile::Value& value) {
  const std::string hex = value.Text();
  if (hex.size() == size_t{2} * SHA256_DIGEST_LENGTH &&
      std::ranges::all_of(hex, absl::ascii_isxdigit)) {
    return absl::HexStringToBytes(hex);
  }
  value.Reject("must be the SHA-256 of the key, in 64 hex digits, and not the key itself");
  return {};
}

ApiKey::Rights ReadRights(const JsonFile::Value& list) {
  ApiKey::Rights rights;
  for (const JsonFile::Value& item : list.List()) {
    const std::string name = item.Text();
    const auto* found = std::ranges::find(kRightNames, name);
    if (found != kRightNames.end()) {
      rights.set(found - kRightNames.begin());
    } else {
      item.Reject(fmt::format("unknown right {}; the rights are {}", Quoted(name),
                              fmt::join(kRightNames, ", ")));
    }
  }
  return rights;
}

TopicScope ReadScope(const JsonFile::Value& list) {
  if (!list.present()) return {};
  std::vector<std::string> prefixes;
  for (const JsonFile::Value& item : list.List()) {
    const std::string& prefix = prefixes.emplace_back(item.Text());
    if (!TopicScope::IsPrefix(prefix) || prefix.find(':') == std::string::npos) {
      item.Reject(
          Quoted(prefix) +
          R"( must be the start of a topic and end in : or /, as "chat:" and "chat:acme/" do)");
    }
  }
  if (prefixes.empty()) list.Reject("is empty; leave it out for a key that may use every topic");
  return TopicScope(prefixes);
}

}  // namespace

absl::StatusOr<std::vector<ApiKey>> ReadNamedKeys(std::string_view text,
                                                  const std::vector<ApiKey>& taken) {
  StringMap<std::string> holders;  // Of each digest.
  for (const ApiKey& key : taken) holders.emplace(key.digest, key.name);
  std::vector<ApiKey> keys;
  JsonFile file(text);
  for (const JsonFile::Value& entry : file.root().Object({"keys"})["keys"].List()) {
    entry.Object({"name", "sha256", "allow", "topics"});
    ApiKey& key = keys.emplace_back();
    key.name = entry["name"].Text();
    if (!IsUserId(key.name)) entry["name"].Reject(fmt::format("must be {}", kUserIdRule));
    key.digest = ReadDigest(entry["sha256"]);
    if (const auto [holder, added] = holders.emplace(key.digest, key.name); !added) {
      entry["sha256"].Reject("is the same key as " + Quoted(holder->second));
    }
    key.rights = ReadRights(entry["allow"]);
    key.topics = ReadScope(entry["topics"]);
  }
  if (!file.status().ok()) return file.status();
  return keys;
}

}  // namespace belfry

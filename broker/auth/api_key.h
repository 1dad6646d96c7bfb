#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/digest.h"
#include "common/protocol/topic_scope.h"

namespace belfry {

// What a key may do. Each method of the API names the one that it needs.
enum class Right : uint8_t {
  kPublish,
  kWatch,
  kNotify,
  kInbox,
  kAccess,
  kSessions,
  kDocuments,
  kInspect,
};

// As KEYS_FILE spells them, in the same order.
inline constexpr auto kRightNames = std::to_array<std::string_view>(
    {"publish", "watch", "notify", "inbox", "access", "sessions", "documents", "inspect"});

inline std::string_view NameOf(Right right) { return kRightNames.at(static_cast<size_t>(right)); }

// What the broker knows of one Bearer key. It never keeps the key itself.
struct ApiKey {
  // A key that a setting lists. It may do everything, and is named after the setting.
  static ApiKey FromSetting(std::string_view setting, std::string_view key) {
    return {std::string(setting), Sha256(key), Rights().set()};
  }

  bool Has(Right right) const { return rights.test(static_cast<size_t>(right)); }

  using Rights = std::bitset<kRightNames.size()>;

  std::string name;
  std::string digest;  // SHA-256, in bytes.
  Rights rights;
  TopicScope topics;
};

}  // namespace belfry

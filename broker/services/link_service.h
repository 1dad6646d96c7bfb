#pragma once

#include <cstdint>
#include <memory>

#include "belfry/v1/link.pb.h"
#include "broker/server/method_table.h"
#include "broker/wiring/bus.h"
#include "common/rpc/loop.h"

namespace belfry {

// Serves belfry.v1.Link: moves items between each gateway's stream and the bus, and ends a link
// that is silent, full or replaced.
class LinkService {
 public:
  LinkService(Api& api, const Keyring& keys, Loop& loop, Bus& bus, uint32_t retention_days,
              bool has_inbox);

  // For a broker that has stopped serving.
  void EndAll(std::string_view why);

 private:
  class Stream;

  Loop& loop_;
  Bus& bus_;
  v1::Down greeting_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Stream>> linked_;  // By boot id.
};

}  // namespace belfry

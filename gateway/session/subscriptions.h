#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "common/base/text.h"
#include "gateway/fanout/fanout.h"

namespace belfry {

// The topics that one socket has been told it holds, and the gaps that it is owed on them. Each is
// live, or suspended: still held, but delivering nothing until the broker confirms it again.
class Subscriptions {
 public:
  Subscriptions(Fanout& fanout, Recipient& recipient) : fanout_(fanout), recipient_(recipient) {}

  // These make a topic live. One that was suspended gets its gap.
  void Hold(std::string_view topic);
  void HoldForBackend(std::string_view topic);
  void HoldAutomatic(std::string_view topic);

  // These four pass over automatic topics.
  bool Holds(std::string_view topic) const;
  void Drop(std::string_view topic);
  // Returns the notice for the client, or nothing if the topic is not affected.
  std::string Revoke(const v1::Revoked& revoked);
  void Suspend(std::string_view topic);

  void SuspendAll();
  void Clear();

  // The commands that ask the broker for the suspended topics again.
  std::vector<v1::Commands> Restorations() const;

  void NoteMissed(std::string_view topic);
  void AnnounceMissed();
  void AnnounceGap(std::string_view topic, std::string_view reason);
  // On every live topic.
  void AnnounceGaps(std::string_view reason);

 private:
  struct State {
    bool automatic = false;
    bool by_backend = false;
    bool suspended = false;
    bool missed = false;
  };

  State& MakeLive(std::string_view topic);

  Fanout& fanout_;
  Recipient& recipient_;
  StringMap<State> held_;
};

}  // namespace belfry

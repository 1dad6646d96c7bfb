#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "belfry/v1/link.pb.h"
#include "common/base/text.h"
#include "gateway/fanout/fanout.h"

namespace belfry {

// The topics that one socket has been told it holds, and the gaps that it is owed on them. A topic
// is either live, or suspended: still held, but delivering nothing until the broker confirms it
// again. Only live topics are joined in the Fanout.
class HeldTopics {
 public:
  HeldTopics(Fanout& fanout, Recipient& recipient) : fanout_(fanout), recipient_(recipient) {}

  // These make a topic live, as one that the client asked for, one that a backend assigned, or an
  // automatic one. If the topic was suspended, the client is sent rt.gap.
  void Hold(std::string_view topic);
  void HoldForBackend(std::string_view topic);
  void HoldAutomatic(std::string_view topic);

  // These four methods ignore automatic topics, which a client can neither leave nor lose.
  bool Holds(std::string_view topic) const;
  void Drop(std::string_view topic);
  // Drops the topic and returns the rt.revoked to send, or returns an empty string if the
  // revocation does not apply.
  std::string Revoke(const v1::Revoked& revoked);
  void Suspend(std::string_view topic);

  void SuspendAll();
  void Clear();

  // Returns the commands that ask the broker for the suspended topics again.
  std::vector<v1::Commands> RestoreCommands() const;

  // NoteDropped records that a full mailbox dropped events of `topic`. AnnounceDrops sends rt.gap
  // for each such topic.
  void NoteDropped(std::string_view topic);
  void AnnounceDrops();
  // Sends rt.gap for one topic.
  void AnnounceGap(std::string_view topic, std::string_view reason);
  // Sends rt.gap for every live topic.
  void AnnounceGaps(std::string_view reason);

 private:
  struct HeldTopic {
    bool automatic = false;
    bool by_backend = false;
    bool suspended = false;
    bool dropped = false;
  };

  HeldTopic& MakeLive(std::string_view topic);

  Fanout& fanout_;
  Recipient& recipient_;
  StringMap<HeldTopic> held_;
};

}  // namespace belfry

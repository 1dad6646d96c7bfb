#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "belfry/v1/bus.pb.h"
#include "belfry/v1/peer.pb.h"
#include "broker/access/removals.h"
#include "broker/publish/after_reply.h"
#include "broker/publish/draft.h"
#include "broker/publish/publish_scheduler.h"
#include "broker/publish/publisher.h"

namespace belfry {

// A sequence of publications from one backend call or one batch of the outbox, and the place for
// their answers. Each item that is taken gets OnPublished or OnInvalid, in order, until OnEnd.
class PublishSource {
 public:
  struct Validated {
    absl::Status status;  // If it is an error, the draft is meaningless.
    size_t bytes;         // The item's size as it was sent.
  };

  virtual ~PublishSource() = default;

  // Whether the publisher has stopped waiting.
  virtual bool abandoned() const = 0;
  virtual bool has_next() const = 0;
  // Validates the next item and overwrites `draft` with it.
  virtual Validated TakeNext(Draft& draft) = 0;

  // `subscribers` is as from Publisher::ResolveRecipients.
  virtual void OnPublished(const Draft& draft, uint32_t subscribers) = 0;
  virtual void OnInvalid(const absl::Status& status) = 0;
  // The last call. An error means that the items without an answer are not published. It is
  // Cancelled if the source was abandoned, and otherwise says why a removal may not be in force.
  virtual void OnEnd(const absl::Status& status) = 0;
};

// The path of every publication from a backend or the SQL outbox. Its steps are:
//
// 1. Wait for a turn, and for room on the links (PublishScheduler).
// 2. Validate (PublicationRules, called by the source).
// 3. Evict: if the draft takes access away, wait until that is in force on every broker (Removals).
// 4. Route to gateways, watchers and other brokers (Publisher).
// 5. Answer the source.
//
// While an item waits in a step, so do the later items of its source, which keeps them in order.
// Other sources go on.
//
// A client's publication joins at step 4, through PublishForClient. It does its waiting earlier, in
// CommandQueue, because it must stay in order with the socket's other commands.
class PublishPipeline {
 public:
  PublishPipeline(PublishScheduler& scheduler, Removals& removals, Publisher& publisher)
      : scheduler_(scheduler), removals_(removals), publisher_(publisher) {}

  // `bytes` and the failure are as for PublishScheduler::Submit. After a failure, `source` gets no
  // call.
  absl::Status Submit(std::unique_ptr<PublishSource> source, size_t bytes);

  // For a client's publication, which has waited for its turn with the socket's other commands, has
  // been validated, and takes no access away. Returns the answer, and routes it after the reply.
  v1::PublishResponse PublishForClient(Draft draft, AfterReply& after_reply);

 private:
  struct Progress;

  absl::Status Schedule(const std::shared_ptr<Progress>& progress, size_t bytes);
  // A PublishScheduler::Step.
  bool Step(const std::shared_ptr<Progress>& progress);
  // Publishes a step's worth of items. It stops early at the end of a series of items that take
  // access away, and returns their removals.
  std::vector<v1::Removal> PublishSome(Progress& progress);
  uint32_t Route(Draft& draft);

  PublishScheduler& scheduler_;
  Removals& removals_;
  Publisher& publisher_;
};

}  // namespace belfry

#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "broker/server/requests/encoded_request.h"
#include "broker/server/requests/wire_reader.h"

namespace belfry {

// Gives the items of a PublishBatchRequest or a NotifyBatchRequest, still encoded, in steps that
// are short enough for the loop.
class BatchReader {
 public:
  explicit BatchReader(std::shared_ptr<const EncodedRequest> request)
      : request_(std::move(request)), fields_(request_->bytes()) {
    Advance();
  }

  const EncodedRequest& request() const { return *request_; }

  bool done() const { return done_; }
  // The current item. There is none once done().
  std::string_view item() const { return item_; }

  void Advance() {
    ++step_items_;
    step_bytes_ += item_.size();
    while (const WireReader::Field* field = fields_.Next()) {
      if (!field->IsBytes(kItemsField)) continue;
      item_ = field->bytes;
      return;
    }
    done_ = true;
  }

  void BeginStep() { step_items_ = step_bytes_ = 0; }
  // Whether there is an item, and this step has room for it.
  bool more_in_step() const {
    return !done_ && step_items_ < kItemsPerStep && step_bytes_ < kBytesPerStep;
  }

 private:
  static constexpr int kItemsField = 1;
  static constexpr size_t kItemsPerStep = 256;
  static constexpr size_t kBytesPerStep = 64 << 10;

  std::shared_ptr<const EncodedRequest> request_;
  WireReader fields_;
  std::string_view item_;
  size_t step_items_ = 0;
  size_t step_bytes_ = 0;
  bool done_ = false;
};

}  // namespace belfry

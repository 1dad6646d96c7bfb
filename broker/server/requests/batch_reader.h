#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "broker/server/requests/encoded_request.h"
#include "broker/server/requests/wire_reader.h"

namespace belfry {

// Gives the items of a PublishBatchRequest or a NotifyBatchRequest one at a time, still
// encoded.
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
    while (const WireReader::Field* field = fields_.Next()) {
      if (!field->IsBytes(kItemsField)) continue;
      item_ = field->bytes;
      return;
    }
    done_ = true;
  }

 private:
  static constexpr int kItemsField = 1;

  std::shared_ptr<const EncodedRequest> request_;
  WireReader fields_;
  std::string_view item_;
  bool done_ = false;
};

}  // namespace belfry

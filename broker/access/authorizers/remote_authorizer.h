#pragma once

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "broker/access/authorizer.h"
#include "common/rpc/loop.h"

namespace belfry {

// Fails unless `url` is grpc://host:port, grpcs://host:port, http://… or https://….
absl::Status CheckAuthorizerUrl(const std::string& url);

// An application's own authorizer. `url` must have passed that check. Any answer that is late,
// malformed or of the wrong length is Unavailable.
std::unique_ptr<Authorizer> NewRemoteAuthorizer(const std::string& url, const std::string& key,
                                                Loop& loop);

}  // namespace belfry

#pragma once

#include <boost/url/url_view.hpp>
#include <string_view>

#include "absl/status/status.h"
#include "gateway/http/router.h"
#include "google/protobuf/message.h"

namespace belfry {

// Fills the fields of `request` by name from an HTTP request: first from `body`, then from the
// query of `url`, then from the path's parameters. A failure is an InvalidArgument that names the
// field. The field `user` is never filled, because the token says who is asking.
//
// The body is a JSON object in Protobuf's mapping, or empty. It is ignored if the path leaves no
// field to fill.
//
// A URL can give a string, repeated or not, a boolean, an unsigned number or a time. The query's
// unknown parameters and empty values are ignored, but a boolean's name alone, as in `?unread`,
// means true. A path parameter called `id` must be a UUID.
absl::Status FillRequest(const PathParams& path, const boost::urls::url_view& url,
                         std::string_view body, google::protobuf::Message& request);

}  // namespace belfry

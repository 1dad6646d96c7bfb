#pragma once

#include <boost/url/url_view.hpp>

#include "absl/status/statusor.h"
#include "belfry/v1/inbox.pb.h"

namespace belfry {

// The query of GET /api/notifications, less the user. Other parameters and empty values are passed
// over. A failure is an InvalidArgument that names the parameter.
absl::StatusOr<v1::ListRequest> ParseListQuery(const boost::urls::url_view& url);

}  // namespace belfry

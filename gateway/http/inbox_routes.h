#pragma once

#include "gateway/http/request.h"

// /api/notifications. The broker does the work, for the user whose token the request carries.

namespace belfry {

void ServeList(const Request& request);
void ServeUnreadCount(const Request& request);
void ServeMarkRead(const Request& request);
void ServeMarkAllRead(const Request& request);
void ServeDelete(const Request& request);

}  // namespace belfry

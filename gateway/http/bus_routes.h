#pragma once

#include "gateway/http/request.h"

namespace belfry {

// POST /api/rt/ticket
void ServeTicket(const Request& request);

// GET /api/rt/ws
void ServeSocket(const Request& request);

}  // namespace belfry

#pragma once

#include "broker/auth/admission.h"
#include "broker/inbox/inboxes.h"
#include "broker/server/method_table.h"

namespace belfry {

// Adds belfry.v1.Link/CallInbox, through which gateways serve the inbox's verbs to browsers.
// `inboxes` is null without a database.
void AddInboxRelay(MethodTable& table, Admission& admission, Inboxes* inboxes);

}  // namespace belfry

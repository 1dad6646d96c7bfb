#pragma once

#include "broker/api/api.h"
#include "broker/bus/bus.h"

namespace belfry {

// Adds belfry.v1.Bus, the backends' side of the bus.
void AddBusService(Api& api, const Keyring& keys, Bus& bus);

}  // namespace belfry

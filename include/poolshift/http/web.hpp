#pragma once

// Calls to a service that is not poolshift's: the webhook.

#include "poolshift/http/http.hpp"

namespace poolshift::http {

/// Returns the answer's status. `request.target` is a whole http or https URL. It follows no
/// redirect. The URL may hold a secret, so no error names it.
unsigned post_to_web(const Request& request, Millis timeout);

}  // namespace poolshift::http

#pragma once

// Who gets a certificate, and who loses it.

#include "coordinator/fleet/fleet.hpp"
#include "coordinator/journal/fleet.hpp"

namespace poolshift {

/// Throws if the fleet has none of its own.
trust::Authority authority_of(const FleetJournal& journal);
TokenReply make_token(FleetJournal& journal, const TokenRequest& request, Time now);
/// Exchanges the token that `peer` holds, once.
Certificate redeem_token(FleetJournal& journal, const Peer& peer, const CertificateRequest& request,
                         Millis lifetime, Time now);
/// For the same name, role and key.
Certificate renew_certificate(const FleetJournal& journal, const Peer& peer,
                              const CertificateRequest& request, Millis lifetime, Time now);
/// Drops the member if there is one, and refuses the name's certificates and tokens from now on.
void revoke(FleetJournal& journal, const std::string& name, Time now);

Token parse_token(std::string_view bytes);

}  // namespace poolshift

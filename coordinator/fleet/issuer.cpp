#include "coordinator/fleet/issuer.hpp"

#include "poolshift/model/levels.hpp"

namespace poolshift {

trust::Authority Issuer::stored() const {
    if (auto authority = journal.authority()) return std::move(*authority);
    throw Error(code::no_authority, "this fleet's certificates come from an authority of your own");
}

trust::Authority Issuer::with_key() const { return trust::require_key(stored(), folder); }

void Issuer::change(const std::function<trust::Authority()>& make) const {
    journal.put_authority([&] {
        const auto authority = make();
        trust::save_key(authority, folder);
        return trust::for_journal(authority);
    });
}

AuthorityKey Issuer::exchange(const AuthorityKey& offered) const {
    if (auto authority = trust::with_saved_key(stored(), folder); authority.key.empty()) {
        authority.key = offered.key;
        trust::save_key(authority, folder);
    }
    return {with_key().key};
}

void Issuer::follow_level() const {
    if (!key_follows_level(journal)) change([&] { return with_key(); });
}

bool key_follows_level(const FleetJournal& journal) {
    const auto authority = journal.authority();
    return !authority || authority->key.empty() == (fleet_level().writing >= 3);
}

}  // namespace poolshift

#include "poolshift/cutover/verdict.hpp"

namespace poolshift {
namespace {

struct Judge {
    const Claim& claim;
    const Answers& answers;

    Verdict ask(Question question, const Verdict& if_yes, const Verdict& if_no) const {
        const auto answer = answers.find(question);
        if (answer == answers.end()) return question;
        return answer->second ? if_yes : if_no;
    }

    /// With `overlay_versions`, the destination was whole and flushed at the commit point.
    Verdict switching() const {
        const auto by_content = ask(
            Question::disks_differ,
            Doubt{"the guest was being switched, and its old disk differs from the destination"},
            DataIn::destination);
        if (claim.request.overlay.id.empty()) return by_content;
        // Someone may have aborted the job, and committed the overlay by hand.
        return ask(
            Question::source_changed, Doubt{"the source was written to after the commit point"},
            claim.overlay_versions ? ask(Question::overlay_changed, by_content, DataIn::destination)
                                   : by_content);
    }

    Verdict leaving() const {
        if (claim.synced_at != 0) {
            return ask(Question::overlay_is_ahead,
                       Doubt{"the guest was leaving the overlay, which differs from the source"},
                       DataIn::source);
        }
        // An earlier rescuer has judged already, and its merge has changed the evidence.
        if (!claim.committing) return DataIn::overlay;
        return ask(Question::shown_unpivoted, DataIn::overlay,
                   merge_unless({"the overlay was being committed, and has the newest writes "
                                 "unless someone has pivoted a commit by hand"}));
    }

    /// Someone may have pivoted a commit by hand, and the guest then written to the source.
    Verdict merge_unless(const Doubt& doubt) const {
        return ask(Question::source_is_later,
                   ask(Question::overlay_is_ahead, doubt, DataIn::source), DataIn::overlay);
    }

    /// Returns `usual`, unless the destination may have later writes. Anyone can pivot a block
    /// copy that is ready.
    Verdict unless_pivoted(const Verdict& usual) const {
        if (claim.synced_at == 0) return usual;
        const Doubt doubt{claim.request.terms.background
                              ? "the destination differs, and lacks writes unless someone has "
                                "pivoted its block copy by hand"
                              : "the destination was written to after the guest's own disk"};
        return ask(Question::shown_unpivoted, usual,
                   ask(Question::later_writes_differ, doubt, usual));
    }
};

}  // namespace

Verdict verdict_on(const Claim& claim, const Answers& answers) {
    const Judge judge{claim, answers};
    if (claim.on_snapshot && (claim.data == DataIn::overlay || claim.data == DataIn::leaving))
        return Doubt{"the overlay lay on someone's external snapshot of the source"};
    switch (claim.data) {
        case DataIn::source:
            // If there is an overlay, the guest has never been on it, or has left it.
            return claim.request.overlay.id.empty() ? judge.unless_pivoted(DataIn::source)
                                                    : DataIn::source;
        case DataIn::overlay:
            return judge.unless_pivoted(
                judge.merge_unless({"the source was written to after its overlay"}));
        case DataIn::switching: return judge.switching();
        case DataIn::leaving: return judge.leaving();
        case DataIn::destination: break;
    }
    return DataIn::destination;
}

}  // namespace poolshift

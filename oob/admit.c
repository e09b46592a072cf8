#include "oob/admit.h"

#include "oob/status/state.h"

#include <string.h>

Wire__Hello admit_hello(struct dial *dial, uint64_t id, struct device_pair devices,
                        uint64_t established_ids[ESTABLISHED_MAX])
{
    struct peer *peer = dial->peer;
    struct oob *oob = peer->oob;
    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.purpose = dial->purpose;
    hello.job = (char *)peer_own_job(peer);
    hello.rank = oob->rank;
    hello.size = oob->size;
    hello.run = oob->run;
    hello.card = &oob->listening->brief_card;
    hello.callee_job = (char *)peer->job;
    hello.callee_rank = peer->rank;
    hello.callee_incarnation = peer_incarnation(peer);
    hello.id = id;
    hello.seen = dial->seen;
    hello.device = devices.local;
    hello.priority = devices.priority;
    hello.streams = (uint32_t)oob->settings->network.streams;
    hello.open = oob_is_open(oob);
    hello.session = peer->session ? peer->session->own : 0;
    hello.callee_session = peer->session ? peer->session->theirs : 0;
    hello.established = established_ids;
    list_for_each (one, &dial->established, struct established, node)
        if (hello.n_established < ESTABLISHED_MAX)
            established_ids[hello.n_established++] = one->id;
    return hello;
}

/* ---- The callee. Each check gives ACCEPTED to let the next one speak. ---- */

static Wire__Reply later(struct oob *oob, const char *state, rh_error *why)
{
    error_set(why, RH_BUSY, "%s %s", oob->label, state);
    return WIRE__REPLY__LATER;
}

static bool is_for_alias(const struct oob *oob, const Wire__Hello *hello)
{
    return *oob->alias && !strcmp(hello->callee_job, oob->alias);
}

static bool is_for_this_name(const struct oob *oob, const Wire__Hello *hello)
{
    return (!strcmp(hello->callee_job, oob->job_info->job) || is_for_alias(oob, hello)) &&
           hello->callee_rank == oob->rank;
}

static Wire__Reply check_callee(struct oob *oob, const Wire__Hello *hello, rh_error *why)
{
    if (!is_for_this_name(oob, hello)) {
        error_set(why, RH_DENIED, "the process there is %s", oob->label);
        return WIRE__REPLY__NOT_ME;
    }
    if (!hello->session && hello->run && oob->run && hello->run != oob->run) {
        error_set(why, RH_DENIED, "%s refused %s.%u on %s, which is left over from another run of the job",
                  oob->label, hello->job, hello->rank, hello->card->host);
        callers_complain(oob, why);
        return WIRE__REPLY__NOT_ME;
    }
    if (hello->callee_incarnation && hello->callee_incarnation != oob->incarnation) {
        error_set(why, RH_DENIED, "the process there is a new start of %s", oob->label);
        return WIRE__REPLY__NOT_ME;
    }
    return oob->run || oob_is_open(oob) ? WIRE__REPLY__ACCEPTED : later(oob, "has not joined yet", why);
}

static Wire__Reply refuse_mistake(struct oob *oob, const rh_error *why)
{
    callers_complain(oob, why);
    registry_note(oob, why);
    return WIRE__REPLY__REFUSED;
}

static Wire__Reply refuse_duplicate(struct oob *oob, const Wire__Hello *hello, const char *host,
                                    rh_error *why)
{
    error_set(why, RH_BAD_CONFIG, DUPLICATE_WORDS, hello->job, hello->rank, host, hello->card->host);
    return refuse_mistake(oob, why);
}

static Wire__Reply check_job(struct oob *oob, const Wire__Hello *hello, rh_error *why)
{
    if (hello->size != oob->size || hello->rank >= oob->size) {
        error_set(why, RH_BAD_CONFIG, "%s.%u on %s says that the job has size %u, but %s says %u", hello->job,
                  hello->rank, hello->card->host, hello->size, oob->label, oob->size);
        return refuse_mistake(oob, why);
    }
    if (hello->open != oob_is_open(oob)) {
        error_set(why, RH_BAD_CONFIG, "%s.%u on %s and %s disagree on whether the job's membership is open",
                  hello->job, hello->rank, hello->card->host, oob->label);
        return refuse_mistake(oob, why);
    }
    if (!(card_transports(hello->card) & oob->dialling->datagrams.transports) &&
        (hello->open || !oob->joined) && hello->purpose == WIRE__PURPOSE__CONTROL) {
        error_set(
            why, RH_BAD_CONFIG,
            "%s.%u on %s takes control messages by %s, but %s by %s; list one that both have in `control`",
            hello->job, hello->rank, hello->card->host, card_transport_names(hello->card), oob->label,
            card_transport_names(oob->listening->card));
        return refuse_mistake(oob, why);
    }
    if (hello->rank == oob->rank)
        return refuse_duplicate(oob, hello, oob->identity.host, why);

    /* The next run of the job may call before this one has let go of the address. */
    bool ending = oob->leaving || membership_status(oob, hello->rank) == RH_PEER_LEFT;
    if (!hello->open && !hello->run && (ending || oob->rank != 0))
        return later(oob, "belongs to a run that has started already", why);
    return WIRE__REPLY__ACCEPTED;
}

/* Before the job has started, a new start of a rank replaces one that is shown to be dead. */
static Wire__Reply check_incarnation(struct peer *peer, const Wire__Hello *hello, rh_error *why)
{
    struct oob *oob = peer->oob;
    if (!peer->card || peer->card->incarnation == hello->card->incarnation)
        return WIRE__REPLY__ACCEPTED;
    if (oob->peers->table && membership_status(oob, peer->number) != RH_OK) {
        error_set(why, RH_DENIED,
                  "%s refused a new start of %s.%u on %s: the job has gone on without that rank", oob->label,
                  hello->job, hello->rank, hello->card->host);
        return refuse_mistake(oob, why);
    }
    enum claim claim = oob->peers->table ? CLAIM_DUPLICATE
                       : oob->rank       ? CLAIM_GRANTED
                                         : registry_contest(peer);
    if (claim == CLAIM_PENDING)
        return later(oob, "is finding out whether an earlier start of this rank still lives", why);
    return claim == CLAIM_DUPLICATE ? refuse_duplicate(oob, hello, peer->card->host, why)
                                    : WIRE__REPLY__ACCEPTED;
}

static Wire__Reply check_standing(struct peer *peer, const Wire__Hello *hello, rh_error *why)
{
    struct oob *oob = peer->oob;
    bool rail = hello->purpose != WIRE__PURPOSE__CONTROL;
    if (membership_status(oob, peer->number) != RH_OK) {
        error_set(why, membership_status(oob, peer->number), "the job has gone on without it, says %s",
                  oob->label);
        return WIRE__REPLY__EXPELLED;
    }
    if (rail ? oob->leaving : oob->said_goodbye && !peer->session) {
        error_set(why, RH_PEER_LEFT, "%s has left the job", oob->label);
        return WIRE__REPLY__REFUSED;
    }
    if (hello->purpose == WIRE__PURPOSE__SOCKET && !sockets_are_taken(peer))
        return later(oob, "takes no more sockets until it has accepted some", why);
    if (rail && peer->final_status != RH_OK) {
        rails_describe_drop(oob->label, peer->final_status, why);
        return WIRE__REPLY__REFUSED;
    }
    return rail && !oob->joined ? later(oob, "has not joined yet", why) : WIRE__REPLY__ACCEPTED;
}

static Wire__Reply refuse_ended(struct oob *oob, rh_error *why)
{
    if (oob->leaving)
        error_set(why, RH_PEER_LEFT, "%s has left", oob->label);
    else
        error_set(why, RH_PEER_UNREACHABLE, "%s has given up on this process", oob->label);
    return WIRE__REPLY__REFUSED;
}

/* A call from outside the tree goes on with a session, or begins one in place of any other. */
static Wire__Reply check_session(struct oob *oob, const Wire__Hello *hello, struct peer **peer, rh_error *why)
{
    if (!oob->joined)
        return later(oob, "has not joined yet", why);
    if (!oob->server->id)
        return later(oob, "has not read its directory yet", why);
    *peer = session_find(oob, hello->job, hello->rank);
    struct session *known = *peer ? (*peer)->session : NULL;
    if (hello->callee_session ? !known || known->own != hello->callee_session : oob->leaving)
        return refuse_ended(oob, why);
    bool is_rival = known && known->theirs && peer_incarnation(*peer) != hello->card->incarnation;
    if (is_rival && members_hold_name(*peer, hello->card->incarnation)) {
        error_set(why, RH_PEER_UNREACHABLE, "%s: %s has called under the name of a member", oob->label,
                  peer_name(*peer).text);
        session_end(*peer, why, RH_OK);
        *peer = session_find(oob, hello->job, hello->rank);
        known = NULL;
    } else if (is_rival) {
        return session_contest(*peer) == CLAIM_DUPLICATE
                   ? refuse_duplicate(oob, hello, (*peer)->card->host, why)
                   : later(oob, "is finding out whether an earlier process of this name still lives", why);
    }
    if (known && hello->session < known->theirs)
        return refuse_ended(oob, why);
    if (!known && sessions_check_room(oob, why) != RH_OK) {
        callers_complain(oob, why);
        return WIRE__REPLY__REFUSED;
    }
    *peer = session_accept(oob, *peer, hello);
    if (*peer)
        (*peer)->session->between_servers = is_for_alias(oob, hello);
    return *peer ? WIRE__REPLY__ACCEPTED : later(oob, "is out of memory", why);
}

static Wire__Reply check_caller(struct oob *oob, const Wire__Hello *hello, struct peer **peer, rh_error *why)
{
    bool same_job = !strcmp(hello->job, oob->job_info->job);
    Wire__Reply reply = same_job ? check_job(oob, hello, why) : WIRE__REPLY__ACCEPTED;
    if (reply != WIRE__REPLY__ACCEPTED)
        return reply;
    if (hello->discovery)
        return later(oob, "is here", why);
    if (!same_job || hello->open)
        return check_session(oob, hello, peer, why);
    *peer = peer_get(oob, hello->rank);
    return *peer ? check_incarnation(*peer, hello, why) : later(oob, "is out of memory", why);
}

static bool makes_sense(const struct oob *oob, const Wire__Hello *hello)
{
    bool outside = hello->open || strcmp(hello->job, oob->job_info->job) != 0;
    return card_is_sound(hello->card) && job_name_check(hello->job, NULL) == RH_OK &&
           (unsigned)hello->purpose <= WIRE__PURPOSE__SOCKET && outside == (hello->session != 0);
}

static struct dial *dial_for(struct peer *peer, Wire__Purpose purpose)
{
    if (purpose == WIRE__PURPOSE__SOCKET)
        return sockets_dial(peer);
    return purpose == WIRE__PURPOSE__RAIL ? peer->rails : peer->control;
}

static Wire__Reply check_all(struct oob *oob, const Wire__Hello *hello, struct peer **peer, rh_error *why)
{
    if (is_for_this_name(oob, hello) && !makes_sense(oob, hello)) {
        error_set(why, RH_PROTOCOL, "%s cannot make sense of this process's handshake", oob->label);
        return WIRE__REPLY__REFUSED;
    }
    Wire__Reply reply = check_callee(oob, hello, why);
    if (reply == WIRE__REPLY__ACCEPTED && oob->failure)
        return later(oob, "has failed", why);
    if (reply != WIRE__REPLY__ACCEPTED)
        return reply;
    reply = check_caller(oob, hello, peer, why);
    return reply == WIRE__REPLY__ACCEPTED && *peer ? check_standing(*peer, hello, why) : reply;
}

static void judge(struct oob *oob, const Wire__Hello *hello, struct device_pair devices,
                  struct admission *admission)
{
    struct peer *peer = NULL;
    error_clear(&admission->why);
    admission->dial = NULL;
    admission->reply = check_all(oob, hello, &peer, &admission->why);
    if (admission->reply == WIRE__REPLY__ACCEPTED && hello->purpose == WIRE__PURPOSE__RAIL &&
        devices.local != DEVICE_SHM && !(oob->settings->links & LINK_TCP))
        admission->reply = later(oob, "has no tcp among its links", &admission->why);
    if (admission->reply != WIRE__REPLY__ACCEPTED)
        return;
    peer_set_card(peer, hello->card);

    struct dial *dial = dial_for(peer, hello->purpose);
    if (dial && dial_admit(dial, hello, devices)) {
        admission->dial = dial;
        return;
    }
    admission->reply = WIRE__REPLY__TAKEN;
    error_set(&admission->why, RH_BUSY, "it works, and is in use by another connection");
}

Wire__Answer admit_answer(struct oob *oob, const Wire__Hello *hello, struct device_pair devices,
                          struct admission *admission)
{
    judge(oob, hello, devices, admission);
    Wire__Answer answer = WIRE__ANSWER__INIT;
    answer.reply = admission->reply;
    answer.status = admission->why.status;
    answer.text = admission->why.message;
    answer.run = oob->run;
    answer.job = oob->job_info->job;
    answer.rank = oob->rank;
    if (admission->dial && admission->dial->peer->session)
        answer.session = admission->dial->peer->session->own;
    if (!hello->callee_incarnation || oob->listening->card->edition)
        answer.card = &oob->listening->brief_card;
    answer.device = devices.local;
    answer.priority = devices.priority;
    server_describe(oob, &answer);
    return answer;
}

/* ---- The dialler ---- */

bool admit_is_outdated(const struct peer *peer, const Wire__Answer *answer)
{
    const struct session *session = peer->session;
    if (session && session->met && answer->session && answer->session != session->theirs)
        return true;
    return answer->card && peer->card && answer->card->incarnation != peer->card->incarnation;
}

void admit_learn(struct peer *peer, const Wire__Answer *answer)
{
    if (!peer->oob->run && !peer->session)
        peer->oob->run = answer->run;
    if (answer->card)
        peer_set_card(peer, answer->card);
    if (peer->session && answer->directory) {
        peer->session->directory = answer->directory;
        peer->session->shares_directory = answer->shared;
    }
    if (peer->session && peer->card)
        session_meet(peer, answer->session);
}

void admit_refused(struct dial *dial, const Wire__Answer *answer)
{
    struct peer *peer = dial->peer;
    struct oob *oob = peer->oob;
    rh_error why;
    error_set(&why, failure_status(answer->status), "%s: %s", oob->label, answer->text);

    bool control = dial->purpose == WIRE__PURPOSE__CONTROL;
    if (join_doubts_root(oob))
        return;
    if (peer->session && peer->session->with_server && why.status == RH_BAD_CONFIG)
        oob_fail(oob, &why);
    if (peer->session && (control || why.status != RH_PEER_LEFT))
        session_refused(peer, &why);
    else if (answer->reply == WIRE__REPLY__EXPELLED)
        membership_record(oob, oob->rank, why.status == RH_PEER_LEFT ? EXIT_REASON_LEFT : EXIT_REASON_CUT_OFF,
                          NULL);
    else if (!control)
        peer_end(peer, &why);
    else if (why.status == RH_PEER_LEFT && oob->joined)
        membership_record(oob, peer->rank, EXIT_REASON_LEFT, NULL);
    else if (why.status != RH_PEER_LEFT)
        oob_fail(oob, &why);
}

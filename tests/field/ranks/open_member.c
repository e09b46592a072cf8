/* open_member GENERATION: a rank of an open job, which sends numbered messages of both kinds to whoever is
 * there until its cue, leaveRANK.GENERATION. It says whom it meets, what they have published, and when plenty
 * has come from each generation of each rank. A gap or a repeat within a generation is a failure. */
#include "rank.h"

#include <stdio.h>
#include <string.h>

enum { RANKS_MAX = 8, TAG = 1, PLENTY = 50 };
enum kind { ON_RAIL, CONTROL, KINDS };

struct note {
    long generation;
    long number;
};

struct stream {
    const char *what;
    struct note heard[RANKS_MAX];
    long count[RANKS_MAX];
    long sent[RANKS_MAX];
};

static struct stream streams[KINDS] = {{.what = "messages"}, {.what = "control messages"}};

static void hear(rh_context *rh, const rh_message *message, void *user)
{
    (void)rh;
    struct stream *stream = user;
    struct note note;
    EXPECT(message->length == sizeof note);
    memcpy(&note, message->data, sizeof note);
    struct note *last = &stream->heard[message->peer];
    if (note.generation == last->generation)
        EXPECT(note.number == last->number + 1);
    else
        stream->count[message->peer] = 0;
    *last = note;
    if (++stream->count[message->peer] == PLENTY)
        say("%s from rank %d generation %ld", stream->what, (int)message->peer, note.generation);
}

static void speak(rh_context *rh, rh_peer peer, long generation)
{
    for (int kind = 0; kind < KINDS; kind++) {
        struct note note = {generation, streams[kind].sent[peer]};
        rh_layout data = rh_buffer(&note, sizeof note);
        rh_status status = kind == ON_RAIL ? rh_send_with(rh, peer, TAG, &data, NULL, NULL)
                                           : rh_control_send(rh, peer, TAG, &data, NULL, NULL);
        EXPECT(status < RH_INVALID);
        streams[kind].sent[peer] += status == RH_OK;
    }
}

static void heed(rh_context *rh, const rh_event *event, bool present[RANKS_MAX])
{
    long generation = 0;
    if (event->kind == RH_EVENT_PEER_GONE) {
        present[event->peer] = false;
        say("rank %d: %s", (int)event->peer, rh_status_text(event->status));
    } else if (event->kind == RH_EVENT_PEER_MET) {
        present[event->peer] = true;
        if (rh_lookup(rh, event->peer, "generation", &generation, sizeof generation, PATIENCE_MS, NULL) ==
            RH_OK)
            say("met rank %d generation %ld", (int)event->peer, generation);
    }
}

int main(int argc, char **argv)
{
    long generation = argument(argc, argv, 1);
    rh_context *rh = join();
    EXPECT(rh_size(rh) <= RANKS_MAX);
    EXPECT_OK(rh_publish(rh, "generation", &generation, sizeof generation));
    EXPECT_OK(rh_handler_set(rh, TAG, hear, &streams[ON_RAIL]));
    EXPECT_OK(rh_control_handler_set(rh, TAG, hear, &streams[CONTROL]));
    say("started");

    char leave_cue[32];
    snprintf(leave_cue, sizeof leave_cue, "leave%d.%ld", rh_rank(rh), generation);
    bool present[RANKS_MAX] = {false};
    while (!cued(leave_cue)) {
        for (rh_peer peer = 0; peer < rh_size(rh); peer++)
            if (present[peer])
                speak(rh, peer, generation);
        rh_event event;
        if (rh_event_read(rh, 2, &event) == RH_OK)
            heed(rh, &event, present);
    }

    /* What was on its way to a rank that ended is rightly reported as not delivered. */
    rh_status status = rh_finalize(rh, PATIENCE_MS, NULL);
    EXPECT(status == RH_OK || status == RH_PEER_LEFT || status == RH_PEER_LOST);
    return 0;
}

/* This file prints the status as tables. The findings come last, where a reader looks first. */
#include "base/error.h"
#include "cli/status/attempts.h"
#include "cli/status/print.h"
#include "cli/status/text_table.h"
#include "cli/ui/quote.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS_SHOWN = 24, PENDING_SHOWN = 2, RAILS_SHOWN = 24 };

struct view {
    const struct job_snapshot *snapshot;
    struct rankset shown;
    bool all;
    bool cut_short;
};

static void add_amount(struct text_table *table, double bytes, const char *suffix)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    text_table_add(table, "%.*f %s%s", unit && bytes < 9.95, bytes, units[unit], suffix);
}

static void add_traffic(struct text_table *table, uint64_t sent, uint64_t received, struct rates rates)
{
    add_amount(table, (double)sent, "");
    add_amount(table, (double)received, "");
    add_amount(table, rates.sent, "/s");
    add_amount(table, rates.received, "/s");
}

static void add_age(struct text_table *table, uint64_t age_ms)
{
    uint64_t minutes = age_ms / 60000;
    if (minutes >= 120)
        text_table_add(table, "%" PRIu64 " h", minutes / 60);
    else if (minutes >= 2)
        text_table_add(table, "%" PRIu64 " min", minutes);
    else
        text_table_add(table, "%.1f s", (double)age_ms / 1000);
}

static void print_ranks(const struct view *view)
{
    static const char *const headings[] = {">rank",       "host",     ">pid",      "state", ">cpu",
                                           ">rails",      ">sent",    ">received", ">out",  ">in",
                                           ">reconnects", ">pending", NULL};
    struct text_table table = {.headings = headings};
    rankset_for_each (rank, &view->shown) {
        const struct rank_status *rank_status = &view->snapshot->ranks[rank];
        const Status__Report *report = rank_status->report;
        text_table_add(&table, "%u", rank);
        text_table_add(&table, "%s", rank_host(rank_status));
        text_table_add(&table, "%.0u", rank_pid(rank_status));
        text_table_add(&table, "%s", state_name(rank_state(rank_status)));
        if (!report) {
            while (table.cells.count % (COUNT_OF(headings) - 1))
                text_table_add(&table, "%s", "");
            continue;
        }
        text_table_add(&table, "%.0f%%", rank_cpu_percent(rank_status));
        text_table_add(&table, "%" PRIu64, report->rail_count);
        add_traffic(&table, report->bytes_sent, report->bytes_received, rank_rates(rank_status));
        text_table_add(&table, "%" PRIu64, report->reconnects);
        text_table_add(&table, "%" PRIu64, report->pending_count);
    }
    text_table_print(&table);
}

static void add_rails(struct text_table *table, const struct rank_status *rank_status,
                      const Status__Endpoint *endpoint)
{
    for (size_t i = 0; i < MAX(endpoint->n_rails, 1); i++) {
        const Status__Rail *rail = endpoint->n_rails ? endpoint->rails[i] : &(Status__Rail)STATUS__RAIL__INIT;
        text_table_add(table, "%u", rank_status->report->rank);
        text_table_add(table, "%s", endpoint->name);
        text_table_add(table, "%s", contact_name(endpoint));
        bool by_device = strcmp(rail->link, rail->interface) != 0;
        text_table_add(table, "%s%s%s%s", rail->link, by_device ? " " : "", by_device ? rail->interface : "",
                       rail->standby ? " (standby)" : "");
        text_table_add(table, "%s", rail->remote);
        add_traffic(table, rail->bytes_sent, rail->bytes_received,
                    rank_rail_rates(rank_status, endpoint, rail));
        text_table_add(table, "%" PRIu64, endpoint->reconnects);
    }
}

/* Each rank lists its troubled and its busiest peers first. */
static void print_rails(struct view *view)
{
    static const char *const headings[] = {">rank",     "peer", "contact", "rail",        "to", ">sent",
                                           ">received", ">out", ">in",     ">reconnects", NULL};
    size_t each = view->all ? SIZE_MAX : MAX(RAILS_SHOWN / rankset_count(&view->shown), 1);
    struct text_table table = {.headings = headings};
    rankset_for_each (rank, &view->shown) {
        const struct rank_status *rank_status = &view->snapshot->ranks[rank];
        size_t count = rank_status->report ? rank_status->report->n_endpoints : 0;
        view->cut_short |= count > each;
        for (size_t i = 0; i < MIN(count, each); i++)
            add_rails(&table, rank_status, rank_status->report->endpoints[i]);
    }
    text_table_print(&table);
}

/* A diagnosis of several lines takes a row for each. */
static void add_lines(struct text_table *table, uint32_t rank, const char *what, const uint64_t *age_ms,
                      const char *text)
{
    while (*(text += strspn(text, " \n"))) {
        int length = (int)strcspn(text, "\n");
        text_table_add(table, "%u", rank);
        text_table_add(table, "%s", what);
        if (age_ms)
            add_age(table, *age_ms);
        else
            text_table_add(table, "%s", "");
        text_table_add(table, "%.*s", length, text);
        text += length;
    }
}

static bool is_awaited(const Status__Report *report, const Status__Operation *operation)
{
    for (size_t i = 0; i < report->n_waits; i++)
        if (strstr(report->waits[i]->text, operation->text))
            return true;
    return false;
}

static void add_dial(struct text_table *table, uint32_t rank, const Status__Dial *dial)
{
    struct attempt_line line;
    for (const char *rest = dial->attempts; attempts_next(&rest, &line);) {
        rh_error text;
        error_set(&text, RH_OK, "%s at %s: %s", dial->name, line.address, line.outcome);
        add_lines(table, rank, "dials", &dial->age_ms, text.message);
    }
}

static void add_operations(struct view *view, struct text_table *table, const Status__Report *report)
{
    size_t most = view->all ? SIZE_MAX : PENDING_SHOWN;
    view->cut_short |= report->n_pending > most || report->n_unmatched > most || report->n_dials > most;
    for (size_t i = 0; i < report->n_waits; i++)
        add_lines(table, report->rank, report->waits[i]->tentative ? "polls" : "waits",
                  &report->waits[i]->age_ms, report->waits[i]->text);
    for (size_t i = 0; i < MIN(report->n_dials, most); i++)
        add_dial(table, report->rank, report->dials[i]);
    for (size_t i = 0; i < MIN(report->n_pending, most); i++)
        if (!is_awaited(report, report->pending[i]))
            add_lines(table, report->rank, "pending", &report->pending[i]->age_ms, report->pending[i]->text);
    for (size_t i = 0; i < MIN(report->n_unmatched, most); i++) {
        char text[128];
        snprintf(text, sizeof text,
                 "a message from peer %" PRId64 " with tag %#" PRIx64 " has no matching receive",
                 report->unmatched[i]->peer, report->unmatched[i]->tag);
        add_lines(table, report->rank, "holds", NULL, text);
    }
}

static void print_operations(struct view *view)
{
    static const char *const headings[] = {">rank", "", ">for", "what", NULL};
    struct text_table table = {.headings = headings};
    rankset_for_each (rank, &view->shown) {
        const struct rank_status *rank_status = &view->snapshot->ranks[rank];
        if (rank_status->report)
            add_operations(view, &table, rank_status->report);
        else if (rank_status->silence)
            add_lines(&table, rank, "silent", NULL, rank_status->silence->text);
    }
    text_table_print(&table);
}

static void print_line(const char *lead, const char *raw)
{
    char *quoted = quote_plain(raw);
    printf("%s%s", lead, quoted);
    free(quoted);
}

static void print_findings(const struct diagnosis *diagnosis)
{
    const struct job_snapshot *snapshot = diagnosis->snapshot;
    putchar('\n');
    for (size_t i = 0; i < diagnosis->count; i++) {
        fputs(diagnosis->findings[i].kind, stdout);
        print_line(": ", diagnosis->findings[i].text.message);
        struct attempt_line line;
        for (const char *rest = diagnosis->findings[i].attempts.message; attempts_next(&rest, &line);) {
            print_line("\n  ", line.address);
            print_line("  ", line.outcome);
        }
        putchar('\n');
    }
    uint32_t counts[STATE_UNKNOWN + 1] = {0};
    for (uint32_t rank = 0; rank < snapshot->size; rank++)
        counts[rank_state(&snapshot->ranks[rank])]++;
    print_line(diagnosis->healthy ? "ok: job " : "TROUBLE: job ", snapshot->job);
    printf(", %u rank%s", snapshot->size, snapshot->size == 1 ? "" : "s");
    const char *between = ": ";
    for (enum state state = 0; state <= STATE_UNKNOWN; state++) {
        if (counts[state])
            printf("%s%u %s", between, counts[state], state_name(state));
        between = counts[state] ? ", " : between;
    }
    putchar('\n');
}

/* The ranks that the findings point at come first, each finding's in turn. */
static void choose_ranks(struct view *view, const struct diagnosis *diagnosis)
{
    uint32_t size = view->snapshot->size;
    uint32_t wanted = view->all ? size : MIN(size, RANKS_SHOWN);
    for (uint32_t index = 0; index < RANKS_SHOWN; index++) {
        for (size_t i = 0; i < diagnosis->count && rankset_count(&view->shown) < wanted; i++) {
            uint32_t rank = rankset_at(&diagnosis->findings[i].ranks, index);
            if (rank < size)
                rankset_add(&view->shown, rank);
        }
    }
    for (uint32_t rank = 0, count = rankset_count(&view->shown); count < wanted; rank++) {
        count += !rankset_has(&view->shown, rank);
        rankset_add(&view->shown, rank);
    }
    view->cut_short = wanted < size;
}

void print_tables(const struct diagnosis *diagnosis, bool all)
{
    struct view view = {diagnosis->snapshot, snapshot_no_ranks(diagnosis->snapshot), .all = all};
    choose_ranks(&view, diagnosis);
    print_line("job ", view.snapshot->job);
    printf(", asked through rank %u\n", view.snapshot->asked);
    print_ranks(&view);
    print_rails(&view);
    print_operations(&view);
    if (view.cut_short)
        printf("\n(--all shows the rest)\n");
    print_findings(diagnosis);
    rankset_free(&view.shown);
}

#include "base/text.h"
#include "cli/run/job/hosts.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* `expected` has "name/number" for each host, or is a part of the error. */
static void expect(struct hosts *hosts, rh_status status, const rh_error *why, bool mapped,
                   const char *expected)
{
    struct text text = {0};
    for (int i = 0; status == RH_OK && i < hosts->count; i++)
        text_add(&text, "%s%s/%d", i ? " " : "", hosts->items[i].name,
                 mapped ? hosts->items[i].ranks : hosts->items[i].slots);
    char *shown = text_finish(&text);
    if (status == RH_OK)
        assert_string_equal(shown, expected);
    else if (!strstr(why->message, expected))
        fail_msg("\"%s\" lacks \"%s\"", why->message, expected);
    free(shown);
    hosts_free(hosts);
}

static void list_gives(const char *list, const char *expected)
{
    struct hosts hosts = {0};
    rh_error why;
    expect(&hosts, hosts_add(&hosts, list, (struct host_attributes){0}, &why), &why, false, expected);
}

/* With `ranks`, the numbers are how many each host gets. */
static void file_gives(const char *file, int ranks, const char *expected)
{
    struct hosts hosts = {0};
    rh_error why;
    char *text = strdup(file);
    assert_non_null(text);
    rh_status status = hosts_add_file(&hosts, text, "hosts", &why);
    free(text);
    if (status == RH_OK && ranks)
        status = hosts_map_ranks(&hosts, ranks, &why);
    expect(&hosts, status, &why, ranks, expected);
}

static void lists_have_slots_and_repeats(void **state)
{
    (void)state;
    list_gives("a,b:4, me@c.example.org:2 a,", "a/2 b/4 me@c.example.org/2");
    list_gives("10.0.0.1:2,fd00::1,[fd00::2]:4,me@[fd00::3]", "10.0.0.1/2 fd00::1/1 fd00::2/4 me@fd00::3/1");
}

static void ranges_keep_their_width(void **state)
{
    (void)state;
    list_gives("node[08-10]:4", "node08/4 node09/4 node10/4");
    list_gives("n[9-10,12],m", "n9/1 n10/1 n12/1 m/1");
    list_gives("r[1-2]n[1-2].lan:2", "r1n1.lan/2 r1n2.lan/2 r2n1.lan/2 r2n2.lan/2");
    list_gives("10.0.0.[1-2]", "10.0.0.1/1 10.0.0.2/1");
}

static void mistakes_in_a_list_are_named(void **state)
{
    (void)state;
    static const char *const ranges[] = {"n[3-1]", "n[1-",  "n[",      "n[]",
                                         "n[a-c]", "n[1,]", "n[1..3]", "n[1-99999999999]"};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        list_gives(ranges[i], "no proper range");
    list_gives("a:0", "\"0\" is not a number of slots");
    list_gives("a:", "\"\" is not a number of slots");
    list_gives("a:4x", "\"4x\" is not a number of slots");
    list_gives(":4", "is not a host");
    list_gives("-oProxyCommand", "is not a host");
    list_gives("a;b", "\"a;b\" is not a host");
    list_gives("n[1-999999999]", "the limit is 4096 hosts");
    list_gives("a:65536,a", "the limit is");
}

static void files_of_other_launchers_are_read(void **state)
{
    (void)state;
    file_gives("# Open MPI\na slots=4 max_slots=8\nb\tslots = 2  # spare\n\nc max-slots=3\nd", 0,
               "a/4 b/2 c/3 d/1");
    file_gives("a:4 binding=user:0,1 ifhn=a-ib\nb:2 user=me\n", 0, "a/4 me@b/2");
    file_gives("a\na\nb\nb\n", 0, "a/2 b/2");
    file_gives("n[1-2] slots=2\r\nm\r\n", 0, "n1/2 n2/2 m/1");
}

static void files_of_lsf_and_sge_are_read(void **state)
{
    (void)state;
    file_gives("a 2\nb\t4 # big\nc 1 max_slots=2 user=me\n", 0, "a/2 b/4 me@c/1");
    file_gives(
        "a.lan 2 all.q@a.lan UNDEFINED\nb 4 all.q@b.lan <NULL>\nc 1 q@c 0,0:0,1\nd 3 q@d 1\na.lan 1 long.q@a",
        0, "a.lan/3 b/4 c/1 d/3");
    file_gives("a 2 b 4 a 1 \n", 0, "a/3 b/4");
    file_gives("me@a 2 me@b 4", 0, "me@a/2 me@b/4");
    file_gives("a b b b c c", 0, "a/1 b/3 c/2");
    list_gives("a 2 10.0.0.1 4 n[1-2] 3", "a/2 10.0.0.1/4 n1/3 n2/3");
    list_gives("1 2,3", "1/1 2/1 3/1");
}

static void mistakes_in_a_file_have_their_line(void **state)
{
    (void)state;
    file_gives("a\r\n\r\nb 4x\r\n", 0, "hosts:3: \"4x\" cannot follow a host");
    file_gives("a 0", 0, "hosts:1: \"0\" is not a number of slots");
    file_gives("a 2 4", 0, "\"4\" cannot follow a host");
    file_gives("a 2 b", 0, "\"b\" cannot follow a host");
    file_gives("a slots 4", 0, "\"slots\" cannot follow a host");
    file_gives("10.0.0.1 node1", 0, "\"node1\" cannot follow a host");
    file_gives("a:2 4", 0, "given twice");
    file_gives("a b slots=2", 0, "hosts:1: \"b\" cannot follow a host");
    file_gives("a slot=4", 0, "hosts:1: \"slot\" is not known");
    file_gives("a slots=", 0, "is not a number of slots");
    file_gives("a:2 slots=4", 0, "given twice");
    file_gives("a slots=4 max_slots=2", 0, "more slots than its max_slots");
    file_gives("a port=2222", 0, "~/.ssh/config");
    file_gives("# nothing\n", 0, "hosts names no host");
}

static void ranks_fill_the_slots_and_go_round_again(void **state)
{
    (void)state;
    file_gives("a:4\nb:4\nc:4", 5, "a/4 b/1");
    file_gives("a\nb", 5, "a/3 b/2");
    file_gives("a:2\nb", 9, "a/6 b/3");
    file_gives("a slots=1 max_slots=2\nb", 7, "a/2 b/5");
    file_gives("a max_slots=2\nb max_slots=2", 5, "allows these hosts 4 ranks, not 5");
}

static void ranges_that_repeat_without_end_are_refused(void **state)
{
    (void)state;
    struct text text = {0};
    for (int line = 0; line < 100000; line++)
        text_add(&text, "n[1-4096]\n");
    char *file = text_finish(&text);
    file_gives(file, 0, "hosts:512: hosts are named more often than the limit of 2097152 times");
    free(file);
    list_gives("c,a,d,b,a,d,c,c", "c/3 a/2 d/2 b/1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_have_slots_and_repeats),
        cmocka_unit_test(ranges_keep_their_width),
        cmocka_unit_test(ranges_that_repeat_without_end_are_refused),
        cmocka_unit_test(mistakes_in_a_list_are_named),
        cmocka_unit_test(files_of_other_launchers_are_read),
        cmocka_unit_test(files_of_lsf_and_sge_are_read),
        cmocka_unit_test(mistakes_in_a_file_have_their_line),
        cmocka_unit_test(ranks_fill_the_slots_and_go_round_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

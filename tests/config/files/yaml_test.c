#include "base/text.h"
#include "config/files/file.h"
#include "config/yaml_parser.h"
#include "fixture.h"

#include <stdlib.h>

static void assert_usual(const struct settings *settings)
{
    assert_string_equal(settings->job, "train");
    assert_int_equal(settings->size, 2);
    assert_list(&settings->network.include, "eth0");
}

static void files_load_as_people_save_them(void **state)
{
    (void)state;
    static const char *const files[] = {
        "job: train\nsize: 2\nnetwork:\n  include:\n  - eth0\n",
        "job: train\r\nsize: 2\r\nnetwork:\r\n    include:\r\n        - eth0\r\n",
        "\xef\xbb\xbfjob: train\nsize: 2\nnetwork: {include: [eth0]}",
        "%YAML 1.1\n---\n# ours\njob: train # caf\xc3\xa9\n\nsize: 2\nnetwork:\n  include: eth0\n...\n",
        "{\"job\": \"train\", \"size\": \"2\", \"network\": {\"include\": [\"eth0\"]}}",
        "job: 'train'\nsize: !!int 2\nnetwork.include: [eth0,]\ntimeouts:\nroot: ~\nrank: null\n---\n",
        "job: >\n  train\nsize: 2\nnetwork:\n  include: |\n    eth0\n",
        "x-cards: &cards [eth0]\njob: train\nsize: &two 2\nnetwork: {include: *cards, streams: *two}",
    };
    for (size_t at = 0; at < COUNT_OF(files); at++)
        assert_usual(load_yaml(files[at]));
}

static void utf16_file_loads(void **state)
{
    (void)state;
    static const uint16_t file[] = u"\ufeffjob: train\r\nsize: 2\r\nnetwork: {include: eth0}\r\n";
    write_bytes("job.yaml", file, sizeof file - sizeof *file);
    assert_usual(load(&(rh_options){.file = "job.yaml"}));
}

static void empty_file_gives_the_defaults(void **state)
{
    (void)state;
    static const char *const files[] = {"", "\n\n", "# nothing yet\n", "---\n", "{}", "\xef\xbb\xbf"};
    for (size_t at = 0; at < COUNT_OF(files); at++)
        assert_int_equal(load_yaml(files[at])->tree.radix, 16);
}

static void merged_keys_yield_to_written_ones(void **state)
{
    (void)state;
    const struct settings *settings = load_yaml("x-slow: &slow {start: 9s, peer: 9s}\n"
                                                "x-slower: &slower {start: 99s, handshake: 99s}\n"
                                                "timeouts:\n  <<: [*slow, *slower, *slow]\n  peer: 1s\n");
    assert_int_equal(settings->timeouts.peer, 1 * SECOND);
    assert_int_equal(settings->timeouts.start, 9 * SECOND);
    assert_int_equal(settings->timeouts.handshake, 99 * SECOND);
}

static void uri_survives_a_list_in_brackets(void **state)
{
    (void)state;
    assert_list(&load_yaml("peers: [j.0@tcp://a:1,tcp://b:1, tcp://c:1,d:1]")->peers,
                "j.0@tcp://a:1,tcp://b:1|tcp://c:1|d:1");
    assert_list(&load_yaml("peers:\n- j.0@tcp://a:1\n- tcp://b:1")->peers, "j.0@tcp://a:1|tcp://b:1");
}

static void wrong_value_has_file_line_column_and_fix(void **state)
{
    (void)state;
    assert_yaml_refused("job: train\nnetwork:\n  ports: 7000:7010\n",
                        "job.yaml:3:10: network.ports: \"7000:7010\" is not a port range; write 7000-7010");
    assert_yaml_refused("links: [tcp, smh]", "job.yaml:1:14: links: \"smh\" is not known; did you mean shm?");
    assert_yaml_refused("network: {ports: [7000, 7010]}",
                        "job.yaml:1:18: network.ports: this cannot be a list; write a port*");
    assert_yaml_refused("peers:\n- node1: 7000",
                        "job.yaml:2:3: peers: an item is one value; remove the space after its colon*");
    assert_yaml_refused("peers:\n- a:1\n-\n- c:1", "job.yaml:3:2: peers: this item is empty*");
    assert_yaml_refused(
        "timeouts: 30s",
        "job.yaml:1:11: timeouts: expected lines of *; the keys here are start, peer, handshake");
    assert_yaml_refused("job: \"a\\0b\"", "job.yaml:1:6: this has the control character 0x00*");
}

static void misspelt_key_gets_the_nearest(void **state)
{
    (void)state;
    assert_yaml_refused("network:\n  inculde: eth0",
                        "job.yaml:2:3: \"network.inculde\" is not a setting; did you mean network.include?");
    assert_yaml_refused("netwrok:\n  include: eth0", "job.yaml:1:1: *did you mean network?");
    assert_yaml_refused("network:\nports: 7000", "job.yaml:2:1: *did you mean network.ports?");
    assert_yaml_refused("Key-File: a", "*did you mean key_file?");
    assert_yaml_refused("tree: {depth: 3}", "*; the keys here are radix");
    assert_yaml_refused("colour: red", "*; the keys here are job, rank, *, network, timeouts, *, log");
}

static void key_given_twice_names_both_lines(void **state)
{
    (void)state;
    assert_yaml_refused("job: a\nsize: 2\njob: b",
                        "job.yaml:3:1: job is given twice, here and at line 1; remove one");
    assert_yaml_refused("log: {}\nlog: {}",
                        "job.yaml:2:1: log is given twice, here and at line 1; join the two");
    assert_yaml_refused("log: {level: info}\nlog.level: off", "job.yaml:2:1: log.level is given twice*");
}

static void broken_yaml_is_explained(void **state)
{
    (void)state;
    assert_yaml_refused("network:\n\tports: 7000", "job.yaml:2:1: *; indent with spaces, not tabs");
    assert_yaml_refused("job: a\n\tsize: 2", "job.yaml:2:1: *; indent with spaces, not tabs");
    assert_yaml_refused("job: a\nsize:2\nrank: 1", "job.yaml:2:1: could not find expected ':'");
    assert_yaml_refused("job: \"train\nsize: 2\n", "job.yaml:1:6: found unexpected end of stream");
    assert_yaml_refused("links: [tcp\nsize: 2\n",
                        "job.yaml:2:5: did not find expected ',' or ']' (* at line 1)");
    assert_yaml_refused("root: [::1]:7000", "job.yaml:1:*: did not find expected *");
    assert_yaml_refused("peers:\n- [fd00::1]:7000", "job.yaml:2:*: did not find expected *");
    assert_yaml_refused("network:\n  include: *eth", "job.yaml:2:12: found undefined alias");
    assert_yaml_refused("job: a\n# caf\xe9\n\n", "job.yaml:2:*; save it as plain text in UTF-8");
    assert_yaml_refused("job: a\n---\njob: b", "job.yaml:3:1: this is a second YAML document*");
    assert_yaml_refused("- job: a", "job.yaml:1:1: expected lines of \"key: value\"*");
}

static void what_a_paste_left_behind_is_named(void **state)
{
    (void)state;
    assert_yaml_refused("```yaml\njob: a\n```\n", "job.yaml:1:1: found character that cannot start any "
                                                  "token; remove this line, which belongs to Markdown");
    assert_yaml_refused("{\"job\": \"a\",\n // ours\n \"size\": 2}",
                        "job.yaml:3:*: did not find expected ',' or '}'*");
    assert_yaml_refused("job:\u00a0a\nsize: 2\n", "job.yaml:*no-break space*");
    assert_yaml_refused("size: 2\njob:\u00a0a\nrank: 1\n", "job.yaml:2:1: *no-break space*");
    assert_yaml_refused("log:\n\u00a0\u00a0level: info\n", "job.yaml:2:1: *no-break space*");
    assert_yaml_refused("peers: [a:1,\u00a0b:1]", "job.yaml:1:13: *no-break space*");
}

static void text_file_loses_its_byte_order_marks_and_has_no_zero(void **state)
{
    (void)state;
    char *text;
    rh_error why;
    write_file("hosts", "\xef\xbb\xbfn1\r\n\xef\xbb\xbfn2\n");
    assert_int_equal(file_read_text("hosts", 100, &text, NULL, &why), RH_OK);
    assert_string_equal(text, "n1\r\nn2\n");
    free(text);
    write_bytes("hosts", "n\0001", 3);
    assert_int_equal(file_read_text("hosts", 100, &text, NULL, &why), RH_BAD_CONFIG);
    assert_string_equal(why.message, "hosts is not text in UTF-8");
}

static void unreadable_file_is_explained(void **state)
{
    (void)state;
    assert_refused(&(rh_options){.file = "."}, "cannot read .: Is a directory");
    assert_refused(&(rh_options){.file = "/dev/zero"}, "/dev/zero is larger than the limit of 8192 KiB");
}

static void repeat(struct text *text, const char *piece, int count)
{
    for (int at = 0; at < count; at++)
        text_add(text, "%s", piece);
}

static void assert_text_refused(struct text *text, const char *message)
{
    char *yaml = text_finish(text);
    assert_yaml_refused(yaml, message);
    free(yaml);
}

static void nesting_values_and_anchors_are_limited(void **state)
{
    (void)state;
    struct text text = {0};
    repeat(&text, "[", 100000);
    assert_text_refused(&text, "job.yaml:1:17: this is nested deeper than the limit of 16 levels");

    text_add(&text, "x-many:\n");
    repeat(&text, "- a\n", YAML_NODES_MAX);
    assert_text_refused(&text, "*more than the limit of 200000 values");

    for (int at = 0; at <= YAML_ANCHORS_MAX; at++)
        text_add(&text, "x-%d: &a%d 1\n", at, at);
    assert_text_refused(&text, "job.yaml:257:*more than the limit of 256 anchors");

    text_add(&text, "peers: ");
    repeat(&text, "a,", 100001);
    assert_text_refused(&text, "job.yaml:1:8: peers: a list may have at most 100000 items");
}

static void tag_directives_are_limited(void **state)
{
    (void)state;
    assert_int_equal(load_yaml("%TAG !y! tag:yaml.org,2002:\n---\nsize: !y!int 2")->size, 2);

    struct text text = {0};
    for (int at = 0; at < 300000; at++)
        text_add(&text, "%%TAG !t%d! tag:a\n", at);
    assert_text_refused(&text, "job.yaml:17:1: there are more than the limit of 16 %TAG lines");

    text_add(&text, "%%TAG !t! ");
    repeat(&text, "a", YAML_PREFIX_MAX + 1);
    assert_text_refused(&text, "job.yaml:1:1: this %TAG prefix is longer than the limit of 256 bytes");

    text_add(&text, "# 100%%\n");
    repeat(&text, "[", 1000000);
    assert_text_refused(&text, "*nested deeper than the limit of 16 levels");
}

static void tags_that_ask_for_work_are_refused(void **state)
{
    (void)state;
    static const char *const files[] = {
        "job: !ENV JOB",
        "job: !!binary dHJhaW4=",
        "job: !Ref",
        "network: !include net.yaml",
        "!local {job: a}",
        "peers: !hosts [a:1]",
        "peers: [!host a:1]",
        "!name job: a",
        "<<: !all [{job: a}]",
        "launch: {environment: {A: !ENV B}}",
        "x-a: &a !ENV JOB\njob: *a",
    };
    for (size_t at = 0; at < COUNT_OF(files); at++)
        assert_yaml_refused(files[at], "job.yaml:1:*this has a YAML tag*");
    assert_string_equal(load_yaml("x-other: !Ref thing\njob: !!str 7")->job, "7");
}

static void alias_expansion_is_limited(void **state)
{
    (void)state;
    assert_yaml_refused("&self {<<: *self}", "*\"<<\" is nested deeper than the limit of 16 levels");

    struct text text = {0};
    text_add(&text, "x-0: &a0 {}\n");
    for (int level = 1; level <= 12; level++) {
        text_add(&text, "x-%d: &a%d {<<: [", level, level);
        for (int copy = 0; copy < 10; copy++)
            text_add(&text, "*a%d, ", level - 1);
        text_add(&text, "]}\n");
    }
    text_add(&text, "<<: *a12\n");
    assert_text_refused(&text, "*aliases expand to more than the limit of 8192 KiB");

    text_add(&text, "x-long: &long ");
    repeat(&text, "a", 100000);
    text_add(&text, "\npeers:\n");
    repeat(&text, "- *long\n", 1000);
    assert_text_refused(&text, "*aliases expand to more than the limit of 8192 KiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(files_load_as_people_save_them),
        fixture_test(utf16_file_loads),
        fixture_test(empty_file_gives_the_defaults),
        fixture_test(merged_keys_yield_to_written_ones),
        fixture_test(uri_survives_a_list_in_brackets),
        fixture_test(wrong_value_has_file_line_column_and_fix),
        fixture_test(misspelt_key_gets_the_nearest),
        fixture_test(key_given_twice_names_both_lines),
        fixture_test(broken_yaml_is_explained),
        fixture_test(what_a_paste_left_behind_is_named),
        fixture_test(unreadable_file_is_explained),
        fixture_test(nesting_values_and_anchors_are_limited),
        fixture_test(tag_directives_are_limited),
        fixture_test(tags_that_ask_for_work_are_refused),
        fixture_test(alias_expansion_is_limited),
        fixture_test(text_file_loses_its_byte_order_marks_and_has_no_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

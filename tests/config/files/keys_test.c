/* Nothing that a stranger could guess becomes a key, however it comes in. */
#include "base/text.h"
#include "config/files/key_file.h"
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEW "8d0f6c1b7a2e49d3b5c8e1f0a7d64c92e3b1f5a08c7d2e6b4a9f0c3d1e8b7a65"
#define OLD "41c7e09b3d5a8f26c1e4b7d0a3f6952c8e1b4d7a0c3f6e9b2d5a8c1f4e7b0d3a"
#define PHRASE "Correct horse battery staple"
#define MARK "\xef\xbb\xbf"

static const rh_options *from_file(const char *text)
{
    static const char *const settings[] = {"key_file=train.key", NULL};
    static const rh_options options = {.settings = settings};
    write_file("train.key", text);
    return &options;
}

static void file_gives(const char *text, const char *keys)
{
    assert_string_equal(load(from_file(text))->key, keys);
}

static void comments_and_blank_lines_are_skipped(void **state)
{
    (void)state;
    file_gives("# key of the training job\n\n" NEW "\n  #" OLD "\n", NEW);
    file_gives(MARK "# since Monday\r\n" NEW "\r\n" MARK OLD "\r\n", NEW "\n" OLD);
    file_gives("# since Monday\r" NEW "\r" OLD "\r", NEW "\n" OLD);
    file_gives("\"" NEW "\" \r\n" OLD "\u00a0\u200b\n", NEW "\n" OLD);
    file_gives("'" PHRASE "'", "'" PHRASE "'");
    assert_refused(from_file("#\r\n\r\nshort\r\n"), "*train.key:3: a key has*");
    assert_refused(from_file("# put the job key on this line\n"),
                   "*train.key is empty, or has only comments*");
    assert_refused(from_file("#put the key of job 7 on this line\n"), "*has only comments*");
    assert_refused(from_file("####################\n"), "*has only comments*");
}

static void passphrases_and_other_programs_keys_are_taken(void **state)
{
    (void)state;
    static const char *const keys[] = {
        PHRASE,
        "$ecretPassw0rd-of-mine",
        "#Xk2!p{9$Lq)7%vB@4z",
        "a=b%c$d{e}f<g>h:i;j",
        "50% of $10 is $5, I think",
        "/Keyq3Zt0+Vb8LmW1xRj5uHc7NaPdE2sYgTf4OiK9wA=",
        "{3F2504E0-4F89-11D3-9A0C-0305E82C3301}",
    };
    for (size_t at = 0; at < COUNT_OF(keys); at++) {
        file_gives(keys[at], keys[at]);
        setenv("RAILHEAD_KEY", keys[at], 1);
        assert_string_equal(load(NULL)->key, keys[at]);
    }
}

static void a_new_key_may_stand_above_any_old_one(void **state)
{
    (void)state;
    file_gives(NEW "\n" OLD "\n", NEW "\n" OLD);
    file_gives(NEW "\npassphrase: " PHRASE "\n", NEW "\n" PHRASE);
    file_gives("passphrase:  " PHRASE "\n" OLD, PHRASE "\n" OLD);
    file_gives("passphrase: " PHRASE, PHRASE);
    file_gives("Xk2!p{9$Lq)7%vB@4z\nold-Xk2!p{9$Lq)7%vB", "Xk2!p{9$Lq)7%vB@4z\nold-Xk2!p{9$Lq)7%vB");
    file_gives(NEW "\nq3zt0+vb8lmW1xrj5uHc7nap", NEW "\nq3zt0+vb8lmW1xrj5uHc7nap"); /* It has few capitals. */
}

static void what_stands_in_for_a_key_is_refused_from_every_source(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"${RAILHEAD_JOB_KEY}", "placeholder"},
        {"train-${JOB_KEY:-none}", "placeholder"},
        {"$RAILHEAD_JOB_KEY", "placeholder"},
        {"\"$training_job_key\"", "placeholder"},
        {"training-$JOB_KEY", "placeholder"},
        {"$(cat /etc/train.key)", "placeholder"},
        {"`cat /etc/train.key`", "placeholder"},
        {"${{ secrets.JOB_KEY }}", "placeholder"},
        {"{{ .Values.JobKey }}", "placeholder"},
        {"<%= @railhead_key %>", "placeholder"},
        {"%RAILHEAD_JOB_KEY%", "placeholder"},
        {"%(railhead_job_key)s", "placeholder"},
        {"@RAILHEAD_JOB_KEY@", "placeholder"},
        {"__RAILHEAD_JOB_KEY__", "placeholder"},
        {"((railhead-job-key))", "placeholder"},
        {"{railhead_job_key}", "placeholder"},
        {"<the key of your job>", "placeholder"},
        {"RAILHEAD_JOB_SECRET", "placeholder"},
        {"CHANGE_ME_BEFORE_USE", "placeholder"},
        {"put-your-job-key-here", "placeholder"},
        {"!ENV RAILHEAD_JOB_SECRET", "reference"},
        {"op://cluster/railhead/password", "reference"},
        {"/srv/cluster/train.key", "path"},
        {"-----BEGIN PRIVATE KEY-----", "PEM"},
        {"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 ada@node1", "SSH"},
        {"{\"key\": \"" NEW "\"}", "JSON"},
        {"[the training job]", "section"},
        {"RAILHEAD_KEY=" NEW, "variables"},
        {"export JOB=" NEW, "variables"},
        {"key: " NEW, "settings"},
        {"// key of the training job", "comment"},
        {"Key of the training job:", "title"},
        {"====================", "ruled line"},
        {"Installed a new key in /root/key", "message"},
    };
    for (size_t at = 0; at < COUNT_OF(cases); at++) {
        char text[256];
        char message[128];
        snprintf(message, sizeof message, "*train.key:1: this looks like *%s*; write only keys*",
                 cases[at][1]);
        assert_refused(from_file(cases[at][0]), message);

        snprintf(message, sizeof message, "*: this looks like *%s*; give the key itself*", cases[at][1]);
        snprintf(text, sizeof text, "key: '%s'", cases[at][0]);
        assert_yaml_refused(text, message);
        snprintf(text, sizeof text, "key=%s", cases[at][0]);
        assert_refused(SETTINGS(text), message);
        setenv("RAILHEAD_KEY", cases[at][0], 1);
        assert_refused(NULL, message);
        unsetenv("RAILHEAD_KEY");
    }
}

static void lines_around_a_key_are_no_keys(void **state)
{
    (void)state;
    assert_refused(from_file("\nKey of the training job\n" NEW), "*train.key:2: this looks like a title*");
    assert_refused(from_file("training-cluster-2026\n" NEW), "*train.key:1: this looks like a title*");
    assert_refused(from_file("Key of the training job\n" PHRASE), "*train.key:1: this looks like a title*");
    assert_refused(from_file(NEW "\nthe key of last week\n" OLD), "*train.key:2: this looks like a title*");
    assert_refused(from_file(NEW "\nMade by Ada on Monday"),
                   "*train.key:2: this looks like a title or a remark; begin it with #, or with "
                   "\"passphrase: \" if it is a key");
    assert_refused(from_file(NEW "\nada@head.cluster.example"), "*train.key:2: this looks like a title*");
    assert_refused(from_file("passphrase: " PHRASE "\ntraining-cluster-2026"),
                   "*train.key:2: this looks like a title*");
    assert_refused(from_file(NEW "\npassphrase: ${OLD_JOB_KEY_OF_ADA}"),
                   "*:2: this looks like a placeholder*");
    assert_refused(from_file("job: training-cluster\nroot: node1.example:7000"),
                   "*:1: this looks like a title*");
    assert_refused(from_file(NEW "\n-----END PRIVATE KEY-----"),
                   "*train.key:2: this looks like part of a PEM*");
    assert_refused(from_file(NEW "  # since Monday"), "*:1: this looks like a key with a comment after it*");
}

static void a_file_that_others_can_write_is_refused(void **state)
{
    (void)state;
    const rh_options *options = from_file(NEW);
    assert_int_equal(chmod("train.key", 0602), 0);
    assert_refused(options, "*other users can write the key file; run: chmod 600 /*/train.key");
    assert_int_equal(chmod("train.key", 0644), 0);
    assert_string_equal(load(options)->key, NEW);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fixture_test(comments_and_blank_lines_are_skipped),
        fixture_test(passphrases_and_other_programs_keys_are_taken),
        fixture_test(a_new_key_may_stand_above_any_old_one),
        fixture_test(what_stands_in_for_a_key_is_refused_from_every_source),
        fixture_test(lines_around_a_key_are_no_keys),
        fixture_test(a_file_that_others_can_write_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

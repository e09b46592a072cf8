#include "cli/serve/etcd/cluster.h"

#include "base/error.h"
#include "cli/ui/command.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { DEFAULT_PORT = 2379, PASSWORD_MAX = 1024 };

static const char *after(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) ? NULL : text + strlen(start);
}

static rh_status read_member(struct etcd_cluster *cluster, const struct settings *settings, size_t index,
                             rh_error *why)
{
    char *const *item = &settings->etcd.endpoints.items[index];
    struct etcd_member *member = &cluster->members[index];
    const char *secure = after(*item, "https://");
    const char *rest = secure ? secure : after(*item, "http://");
    if (!rest)
        return settings_reject(settings, item, why,
                               "\"%.80s\" does not say whether to use TLS; begin it with https:// or http://",
                               *item);
    if (!secure && (settings->etcd.ca_file || settings->etcd.cert_file))
        return settings_reject(settings, item, why, "\"%.80s\" would ignore the certificates; write https://",
                               *item);
    size_t length = strlen(rest);
    char *place = command_format("%.*s", (int)(length - (length && rest[length - 1] == '/')), rest);
    rh_error wrong;
    rh_status status = location_parse(place, &member->location, &wrong);
    free(place);
    if (status != RH_OK)
        return settings_reject(settings, item, why, "%s", wrong.message);
    member->endpoint = *item;
    member->tls = secure ? cluster->tls : NULL;
    member->location.address.port =
        member->location.address.port ? member->location.address.port : DEFAULT_PORT;
    return RH_OK;
}

static rh_status reject_file(const struct settings *settings, char *const *path, rh_error *why)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? errno_text(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return settings_reject(settings, path, why, "cannot use %s: %s", *path,
                           reason ? reason : "it is not PEM");
}

/* The key may be in the certificate's file. Nobody is there to type its passphrase. */
static rh_status load_certificates(SSL_CTX *tls, const struct settings *settings, rh_error *why)
{
    char *const *key_file = settings->etcd.key_file ? &settings->etcd.key_file : &settings->etcd.cert_file;
    SSL_CTX_set_default_passwd_cb_userdata(tls, "");
    if (!settings->etcd.ca_file)
        SSL_CTX_set_default_verify_paths(tls);
    else if (!SSL_CTX_load_verify_file(tls, settings->etcd.ca_file))
        return reject_file(settings, &settings->etcd.ca_file, why);
    if (!settings->etcd.cert_file)
        return *key_file ? settings_reject(settings, key_file, why, "it needs etcd.cert_file") : RH_OK;
    if (!SSL_CTX_use_certificate_chain_file(tls, settings->etcd.cert_file))
        return reject_file(settings, &settings->etcd.cert_file, why);
    if (!SSL_CTX_use_PrivateKey_file(tls, *key_file, SSL_FILETYPE_PEM) || !SSL_CTX_check_private_key(tls))
        return reject_file(settings, key_file, why);
    return RH_OK;
}

static rh_status read_password(struct etcd_cluster *cluster, const struct settings *settings, rh_error *why)
{
    char *const *path = &settings->etcd.password_file;
    if (!settings->etcd.user != !*path)
        return settings_reject(settings, *path ? path : &settings->etcd.user, why,
                               "etcd.user and etcd.password_file need each other");
    if (!*path)
        return RH_OK;
    FILE *file = fopen(*path, "re");
    if (!file)
        return settings_reject(settings, path, why, "cannot read %s: %s", *path, errno_text(errno));
    char text[PASSWORD_MAX + 1] = "";
    size_t length = fread(text, 1, PASSWORD_MAX, file);
    fclose(file);
    const char *line = after(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
    size_t width = strcspn(line, "\r\n");
    bool is_one_line =
        width && length < PASSWORD_MAX && line + width + strspn(line + width, "\r\n") == text + length;
    cluster->user = settings->etcd.user;
    cluster->password = command_format("%.*s", (int)width, line);
    explicit_bzero(text, sizeof text);
    return is_one_line
               ? RH_OK
               : settings_reject(settings, path, why, "%s must hold one line of UTF-8, the password", *path);
}

rh_status etcd_cluster_init(struct etcd_cluster *cluster, const struct settings *settings, rh_error *why)
{
    static const unsigned char http2[] = {2, 'h', '2'};
    *cluster = (struct etcd_cluster){.count = settings->etcd.endpoints.count};
    cluster->members = command_allocate(cluster->count, sizeof *cluster->members);
    cluster->tls = command_require_memory(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_min_proto_version(cluster->tls, TLS1_2_VERSION);
    SSL_CTX_set_verify(cluster->tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_alpn_protos(cluster->tls, http2, sizeof http2);
    rh_status status = load_certificates(cluster->tls, settings, why);
    for (size_t i = 0; i < cluster->count && status == RH_OK; i++)
        status = read_member(cluster, settings, i, why);
    return status == RH_OK ? read_password(cluster, settings, why) : status;
}

void etcd_cluster_free(struct etcd_cluster *cluster)
{
    if (cluster->password)
        explicit_bzero(cluster->password, strlen(cluster->password));
    free(cluster->password);
    SSL_CTX_free(cluster->tls);
    free(cluster->members);
}

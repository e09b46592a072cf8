/* This reads the etcd.* settings: where the cluster's members are, and how to prove who this server is. */
#pragma once

#include "config/settings.h"
#include "oob/naming/uri.h"

#include <openssl/types.h>

struct etcd_member {
    const char *endpoint; /* as the setting has it */
    struct location location;
    SSL_CTX *tls; /* the cluster's, or NULL for http:// */
};

struct etcd_cluster {
    struct etcd_member *members;
    size_t count;
    SSL_CTX *tls;
    const char *user; /* NULL, as is the password, if there is none */
    char *password;
};

/* The settings must outlive it. Call etcd_cluster_free() even after a failure. */
rh_status etcd_cluster_init(struct etcd_cluster *cluster, const struct settings *settings, rh_error *why);
void etcd_cluster_free(struct etcd_cluster *cluster);

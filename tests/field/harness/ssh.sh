# shellcheck shell=bash
# Hosts that are reached by a real sshd. It changes its user, which takes root and not just a user namespace.
source "$(dirname "${BASH_SOURCE[0]}")/field.sh"

# The hosts "H HOST..." on one switch, knowing each other by name. From then on `ssh` logs in with this case's key.
cluster() { # HOST...
    need ssh sshd ssh-keygen
    [[ $(xargs </proc/self/uid_map) == "0 0 "* ]] || skip "sshd needs root"
    mount -t tmpfs -o mode=755 run /run
    mkdir /run/sshd bin home
    switched H "$@"
    local host other number
    for host in H "$@"; do
        number=0
        for other in H "$@"; do
            resolve "$host" "host$other" "10.0.0.$((++number))"
        done
    done

    ssh-keygen -q -t ed25519 -N '' -f id
    ssh-keygen -q -t ed25519 -N '' -f host_key
    echo "* $(<host_key.pub)" >known_hosts
    printf '%s\n' "HostKey $PWD/host_key" "AuthorizedKeysFile $PWD/id.pub" 'StrictModes no' 'UsePAM no' 'PidFile none' \
        'PasswordAuthentication no' 'KbdInteractiveAuthentication no' "SetEnv HOME=$PWD/home" >sshd_config
    printf '%s\n' "IdentityFile $PWD/id" 'IdentitiesOnly yes' 'IdentityAgent none' "UserKnownHostsFile $PWD/known_hosts" \
        'KexAlgorithms curve25519-sha256' >ssh_config
    printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" "$PWD/ssh_config" >bin/ssh
    chmod +x bin/ssh
    PATH=$PWD/bin:$PATH
}

serve_ssh() { # HOST...: named sshdA, sshdB and so on
    local host
    for host; do
        start "sshd$host" "$host" "$(command -v sshd)" -De -f "$PWD/sshd_config"
    done
    for host; do
        await listening "$host" 22
    done
}

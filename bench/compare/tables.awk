# The tables, in Markdown.

BEGIN {
    # Railhead's speed is to be at least so many times the bare socket's, and so many times the best peer's.
    target["tcp", "latency", 8] = 1 / 1.05 " 1"
    target["tcp", "latency", 4096] = target["tcp", "latency", 65536] = 1 / 1.15 " 1"
    target["tcp", "window", 8] = target["tcp", "window", 256] = "0.55 4"
    target["tcp", "window", 4096] = "0 4"
    target["tcp", "window", 65536] = "0 1.3"
    target["tcp", "window", 1048576] = target["tcp", "put", 1048576] = target["tcp", "get", 1048576] = "0.95 1"
    target["shm", "latency", 8] = target["shm", "latency", 4096] = target["shm", "latency", 65536] = "0 1"
    target["shm", "window", 8] = target["shm", "window", 256] = "0 2"
    target["shm", "window", 4096] = target["shm", "window", 65536] = target["shm", "window", 1048576] = "0 1.3"
    target["shm", "put", 1048576] = target["shm", "get", 1048576] = "0 1.3"
    split("8 4096 65536", crowd_sizes, " ")
    for (i in crowd_sizes) {
        target["tcp", "all-to-all", crowd_sizes[i]] = "0 2"
        target["shm", "all-to-all", crowd_sizes[i]] = "0 1"
    }
    TIE = 0.95
}

function figure(value) {
    return sprintf(value >= 99.5 ? "%.0f" : value >= 9.95 ? "%.1f" : value >= 0.995 ? "%.2f" : "%.3f", value)
}

function cell(key, unit, size,    spread) {
    if (!(key in taken))
        return ""
    spread = (quantile(key, 0.75) - quantile(key, 0.25)) / 2 / median(key)
    return figure(in_unit(median(key), unit, size)) (taken[key] > 1 ? sprintf(" ±%.0f%%", 100 * spread) : "")
}

function times(ratio) {
    return !ratio ? "" : sprintf(ratio < TIE ? "**%.2f**" : "%.2f", ratio)
}

function verdict(met) {
    return met ? "met" : "MISSED"
}

# ---- Beside the others ----

function head(kind, link,    i, line, columns) {
    for (i = 1; i <= peer_count; i++)
        if ((kind, link, peers[i]) in ran)
            line = line " " name[peers[i]] " |"
    line = "| |" line (((kind, link, "socket") in ran) ? " x socket |" : "") " x best peer | target |"
    print line
    for (columns = gsub(/\|/, "|", line); columns > 1; columns--)
        printf "|---"
    print "|"
}

function judge(wanted, against_socket, against_best,    least) {
    split(wanted, least, " ")
    if (wanted == "" || !against_best || (least[1] > 0 && !against_socket))
        return ""
    return verdict(against_socket >= least[1] && against_best >= (least[2] == 1 ? TIE : least[2]))
}

# A put or a get stands beside the others' sends.
function row(kind, link, test, size, label, unit,    i, peer, key, line, best, socket, own) {
    for (i = 1; i <= peer_count; i++) {
        peer = peers[i]
        if (!((kind, link, peer) in ran))
            continue
        key = kind SUBSEP link SUBSEP peer SUBSEP (peer != "railhead" && test ~ /^(put|get)$/ ? "window" : test) SUBSEP size
        line = line " " cell(key, unit, size) " |"
        if (!(key in taken))
            continue
        if (peer == "railhead")
            own = median(key)
        else if (peer == "socket")
            socket = median(key)
        else if (!best || median(key) < best)
            best = median(key)
    }
    socket = own ? socket / own : 0
    best = own ? best / own : 0
    line = line (((kind, link, "socket") in ran) ? " " times(socket) " |" : "") " " times(best) " |"
    print "| " label ", " bytes(size) " (" unit ") |" line " " judge(target[link, test, size], socket, best) " |"
}

function rows(kind, link, test, label, unit,    i, size) {
    for (i = 1; i <= size_count[kind, link, test]; i++) {
        size = sizes[kind, link, test, i]
        if (unit != "")
            row(kind, link, test, size, label, unit)
        else if (size <= 256)
            row(kind, link, test, size, label "rate", "M msg/s")
        else
            row(kind, link, test, size, label "bandwidth", "MB/s")
    }
}

function pairs(link) {
    print "\n## " link_name[link] ": two ranks\n"
    head("pairs", link)
    rows("pairs", link, "latency", "latency", "us")
    rows("pairs", link, "window", "", "")
    rows("pairs", link, "put", "put", "MB/s")
    rows("pairs", link, "get", "get", "MB/s")
}

function crowd(link) {
    print "\n## " link_name[link] ": 8 ranks on 2 cores\n"
    head("crowd", link)
    rows("crowd", link, "all-to-all", "all-to-all", "us")
    rows("crowd", link, "fan-in", "seven-to-one ", "")
}

# ---- By itself ----

function own_key(kind, link, test, size) {
    return kind SUBSEP link SUBSEP "railhead" SUBSEP test SUBSEP size
}

function against(kind, link, test, baseline, label, unit, least, wanted,    one, other, ratio) {
    one = own_key(kind, link, test, 8)
    other = own_key(kind, link, baseline, 8)
    if (!(one in taken) || !(other in taken))
        return
    ratio = median(other) / median(one)
    printf "| %s | %s against %s %s | %s | %s |\n", label, cell(one, unit), cell(other, unit), unit, wanted,
           verdict(ratio >= least)
}

function memory(link,    own, before) {
    own = own_key("memory", link, "memory", 65536)
    if (!(own in taken))
        return
    before = median(own_key("memory", link, "memory-before", 65536))
    printf "| memory of a 64-rank all-to-all | %.0f MiB, or %.0f KiB more for each peer of each rank | under 512 MiB | %s |\n",
           median(own), (median(own) - before) * 1024 / (64 * 62), verdict(median(own) < 512)
}

# Of so many short figures some are always disturbed, so each size counts with its best round.
function cliffs(link, test, label,    i, size, time, quickest, quickest_size, worst, words) {
    for (i = size_count["sizes", link, test]; i > 0; i--) {
        size = sizes["sizes", link, test, i]
        time = quantile(own_key("sizes", link, test, size), 0)
        if (quickest && time / quickest > worst) {
            worst = time / quickest
            words = sprintf("at worst, %s takes %.2f x as long as %s", bytes(size), worst, bytes(quickest_size))
        }
        if (!quickest || time < quickest) {
            quickest = time
            quickest_size = size
        }
    }
    if (worst)
        print "| sizes from 1 B to 64 MiB, " label " | " words " | at most 1.10 x | " verdict(worst <= 1.1) " |"
}

function alone(link) {
    print "\n## " link_name[link] ": Railhead against itself\n\n| | measured | target | |\n|---|---|---|---|"
    against("threads", link, "threads", "one-thread", "four threads on one context, against one", "M msg/s", 1, "no lower")
    against("idle", link, "idle-peers", "no-peers", "latency with 250 idle peers, against none", "us", 1 / 1.1, "within 10%")
    memory(link)
    cliffs(link, "latency", "ping-pong")
    cliffs(link, "window", "windows")
}

function has(kind, link) {
    return (kind, link, "railhead") in ran
}

END {
    for (key in taken)
        rounds = taken[key] > rounds ? taken[key] : rounds
    print "Each figure is the median of " rounds " rounds, ± half the range between their quartiles."
    print "A ratio is Railhead's speed over the other's, in bold where Railhead is more than 5% behind."
    split("tcp shm", links, " ")
    for (n = 1; n <= 2; n++) {
        if (has("pairs", links[n]))
            pairs(links[n])
        if (has("crowd", links[n]))
            crowd(links[n])
        if (has("threads", links[n]) || has("idle", links[n]) || has("memory", links[n]) || has("sizes", links[n]))
            alone(links[n])
    }
}

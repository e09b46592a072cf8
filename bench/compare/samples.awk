# Reads names.tsv and samples.tsv, for the reports that follow it. A key is the case, link, peer, test and size.

FNR == NR {
    if (!($1 in name) && $1 != "railhead")
        peers[++peer_count] = $1
    name[$1] = $2
    next
}

{
    key = $1 SUBSEP $2 SUBSEP $3 SUBSEP $4 SUBSEP $5
    insert(samples, key, ++taken[key], $6 + 0)
    ran[$1, $2, $3] = 1
    series = $1 SUBSEP $2 SUBSEP $4
    if (!((series, $5) in has_size))
        insert(sizes, series, ++size_count[series], $5 + 0)
    has_size[series, $5] = 1
}

END {
    peers[++peer_count] = "railhead"
    link_name["tcp"] = "TCP on loopback"
    link_name["shm"] = "Shared memory"
}

# Keeps list[key, 1] to list[key, count] in order.
function insert(list, key, count, value) {
    for (; count > 1 && list[key, count - 1] > value; count--)
        list[key, count] = list[key, count - 1]
    list[key, count] = value
}

function quantile(key, share,    place, below) {
    place = 1 + share * (taken[key] - 1)
    below = int(place)
    if (below == taken[key])
        return samples[key, below]
    return samples[key, below] + (place - below) * (samples[key, below + 1] - samples[key, below])
}

function median(key) {
    return quantile(key, 0.5)
}

# From microseconds for one message.
function in_unit(value, unit, size) {
    return unit == "MB/s" ? size / value : unit == "M msg/s" ? 1 / value : value
}

function bytes(size) {
    return size % 1048576 == 0 ? size / 1048576 " MiB" : size % 1024 == 0 ? size / 1024 " KiB" : size " B"
}

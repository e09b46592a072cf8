# shellcheck shell=bash
# These take times, and sum up a file that has a number on each line.

timed() { # NAME COMMAND...: adds its seconds to NAME.times
    local since=$EPOCHREALTIME
    "${@:2}" >"$1.log" 2>&1 </dev/null
    awk "BEGIN { printf \"%.3f\\n\", $EPOCHREALTIME - $since }" >>"$1.times"
}

median() { sort -g "$1" | awk '{ value[NR] = $1 } END { print value[int((NR + 1) / 2)] }'; } # FILE

# This prints the median, and half the range between the quartiles as a share of it.
with_spread() { # FILE
    sort -g "$1" | awk '
        function quantile(share, at) {
            at = 1 + share * (NR - 1)
            return value[int(at)] + at % 1 * (value[int(at) + 1] - value[int(at)])
        }
        { value[NR] = $1 }
        END {
            middle = value[int((NR + 1) / 2)]
            printf "%.3g", middle
            if (NR > 1)
                printf " ±%.0f%%", 50 * (quantile(0.75) - quantile(0.25)) / middle
        }'
}

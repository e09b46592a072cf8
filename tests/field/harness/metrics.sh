# shellcheck shell=bash
# What the cases about metrics and probes share. A page of metrics is kept as page.log.
source "$(dirname "${BASH_SOURCE[0]}")/field.sh"
need curl jq

metered() { # "HOST...": a job of field_metered, after its traffic
    local number size
    size=$(wc -w <<<"$1")
    job "$size"
    ranks "$1" field_metered
    for ((number = 0; number < size; number++)); do
        await said "rank$number" '^ready'
    done
}

print_metrics() { on "$1" railhead status --prometheus "${@:2}" >page.log; } # HOST [ARGUMENT...]

http() { on "$1" curl --noproxy '*' -sg --max-time 5 "${@:2}"; } # HOST ARGUMENT...
scrape() { http "$1" -f "http://127.0.0.1:$2/metrics" >page.log; } # HOST PORT

answers() { # HOST PORT PATH CODE: and the body is kept as body.log
    [[ $(http "$1" -o body.log -w '%{http_code}' "http://127.0.0.1:$2$3") == "$4" ]]
}

value() { # METRIC PROCESS [LABEL=VALUE...]
    local label series="railhead_$1{process=\"$2\""
    for label in "${@:3}"; do
        series+=",${label%%=*}=\"${label#*=}\""
    done
    awk -v series="$series}" '$1 == series { print $2 }' page.log | grep .
}

reaches() { # HOST LEAST METRIC PROCESS [LABEL=VALUE...]: for await
    local found
    print_metrics "$1" --timeout 0.5 && found=$(value "${@:3}") && awk "BEGIN { exit !($found >= $2) }"
}

name_server() { # HOST [ARGUMENT...]: at port 7100, with its metrics at 9500
    export RAILHEAD_KEY="a key for the field cases"
    RAILHEAD_METRICS_PORTS=9500 start server "$1" railhead serve --port 7100 "${@:2}"
    await answers "$1" 9500 /readyz 200
}

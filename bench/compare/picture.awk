# One SVG, for the variables `link` and `test`: a line for each contender, over size, on logarithmic axes.

BEGIN {
    WIDTH = 800; HEIGHT = 460
    LEFT = 70; RIGHT = 650; TOP = 50; BOTTOM = 410
    LABEL_HEIGHT = 15

    # Colours that stay apart for the colour-blind. An older version is dashed.
    colour["railhead"] = "#d55e00"
    colour["socket"] = "#000000"
    colour["openmpi"] = colour["openmpi-new"] = "#0072b2"
    colour["ucx"] = colour["ucx-new"] = "#009e73"
    colour["mpich"] = "#56b4e9"
    colour["libfabric"] = "#cc79a7"
    colour["zeromq"] = "#888888"
    unit = test == "latency" ? "us" : "MB/s"
}

function key_of(peer, i) {
    return "pairs" SUBSEP link SUBSEP peer SUBSEP test SUBSEP size_at(i)
}

function size_at(i) {
    return sizes["pairs", link, test, i]
}

function value_at(peer, i, share) {
    return in_unit(quantile(key_of(peer, i), share), unit, size_at(i))
}

function x_of(i) {
    return count == 1 ? RIGHT : LEFT + (RIGHT - LEFT) * log(size_at(i) / size_at(1)) / log(size_at(count) / size_at(1))
}

function y_of(value) {
    return BOTTOM - (BOTTOM - TOP) * log(value / lowest) / log(highest / lowest)
}

function text(x, y, anchor, style, words) {
    printf "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\" %s>%s</text>\n", x, y, anchor, style, words
}

function line(x1, y1, x2, y2, stroke) {
    printf "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\"/>\n", x1, y1, x2, y2, stroke
}

function find_range(    p, i, value) {
    for (p = 1; p <= peer_count; p++) {
        for (i = 1; i <= count; i++) {
            if (!(key_of(peers[p], i) in taken))
                continue
            value = value_at(peers[p], i, 0.5)
            lowest = !lowest || value < lowest ? value : lowest
            highest = value > highest ? value : highest
        }
    }
    lowest /= 1.3
    highest *= 1.3
}

function draw_axes(    i, decade, steps, value) {
    split("1 2 5", steps, " ")
    for (decade = 0.01; decade < highest; decade *= 10) {
        for (i = 1; i <= 3; i++) {
            value = decade * steps[i]
            if (value < lowest || value > highest)
                continue
            line(LEFT, y_of(value), RIGHT, y_of(value), i == 1 ? "#cccccc" : "#eeeeee")
            text(LEFT - 8, y_of(value) + 4, "end", "", sprintf("%g", value))
        }
    }
    for (i = 1; i <= count; i++) {
        line(x_of(i), TOP, x_of(i), BOTTOM, "#eeeeee")
        text(x_of(i), BOTTOM + 18, "middle", "", bytes(size_at(i)))
    }
    text((LEFT + RIGHT) / 2, BOTTOM + 40, "middle", "", "message size; the bars span the quartiles of the rounds")
    text(LEFT, 28, "start", "font-size=\"16\" font-weight=\"bold\"", link_name[link] ": " \
         (test == "latency" ? "latency in microseconds (lower is better)" : "bandwidth in MB/s (higher is better)"))
}

function draw_series(peer,    i, path, dashes) {
    for (i = 1; i <= count; i++) {
        if (!(key_of(peer, i) in taken))
            continue
        ends_at[peer] = y_of(value_at(peer, i, 0.5))
        path = path sprintf("%s%.1f %.1f", path == "" ? "M" : "L", x_of(i), ends_at[peer])
        line(x_of(i), y_of(value_at(peer, i, 0.25)), x_of(i), y_of(value_at(peer, i, 0.75)), colour[peer])
    }
    if (path == "")
        return
    dashes = peer == "socket" ? "2 3" : ("pairs", link, peer "-new") in ran ? "7 4" : "none"
    printf "<path d=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"%s\" stroke-dasharray=\"%s\"/>\n", path,
           colour[peer], peer == "railhead" ? 3.5 : 1.5, dashes
}

# Each name stands at the end of its line, or as far below as the others leave room.
function draw_names(    peer, top, y) {
    while (1) {
        top = ""
        for (peer in ends_at)
            top = top == "" || ends_at[peer] < ends_at[top] ? peer : top
        if (top == "")
            return
        y = ends_at[top] > y + LABEL_HEIGHT ? ends_at[top] : y + LABEL_HEIGHT
        line(RIGHT + 3, ends_at[top], RIGHT + 22, y, colour[top])
        text(RIGHT + 26, y + 4, "start", "fill=\"" colour[top] "\"" (top == "railhead" ? " font-weight=\"bold\"" : ""), name[top])
        delete ends_at[top]
    }
}

END {
    count = size_count["pairs", link, test]
    find_range()
    printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" ", WIDTH, HEIGHT, WIDTH, HEIGHT
    print "font-family=\"sans-serif\" font-size=\"12\" fill=\"#333333\">"
    printf "<rect width=\"%d\" height=\"%d\" fill=\"#ffffff\"/>\n", WIDTH, HEIGHT
    draw_axes()
    for (p = 1; p <= peer_count; p++)
        draw_series(peers[p])
    draw_names()
    print "</svg>"
}

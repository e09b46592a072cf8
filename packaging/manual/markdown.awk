# The page `name`(`section`), of a page in docs/. A table's rows become a list, since few tables fit a terminal.

function cells_of(row, cells) {
    return split(replace(substr(row, 2, length(row) - 2), "\\|", "\002"), cells, / *[|] */)
}

function trimmed(text) {
    gsub(/^ +| +$/, "", text)
    return prose(replace(text, "\002", "|"))
}

# The last cell says the most, so it comes first.
function put_row(    cells, count, i) {
    count = cells_of($0, cells)
    put(".TP\n" trimmed(cells[1]) "\n" trimmed(cells[count]))
    for (i = 2; i < count; i++)
        if (cells[i] != "")
            put(".br\n\\fI" trimmed(headings[i]) ":\\fP " trimmed(cells[i]))
}

NR == 1 {
    begin_page(name, section, name, summary)
    put(".SH DESCRIPTION")
    fresh = 1
    next
}

/^```/ {
    in_code = !in_code
    put(in_code ? ".IP\n.EX" : ".EE")
    next
}

in_code { put(literal($0)); next }
/^$/ { gap = 1; rows = 0; next }
/^<!--/ { next }

/^#+ / {
    sub(/^#+ /, "")
    put(".SH " toupper(replace($0, "`", "")))
    fresh = 1
    next
}

/^[|]/ {
    if (++rows == 1)
        cells_of($0, headings)
    else if (rows > 2)
        put_row()
    fresh = 0
    next
}

{
    if (sub(/^- /, ""))
        put(".IP \\(bu 2")
    else if (gap && !fresh)
        put(".PP")
    gap = fresh = 0
    sub(/^ +/, "")
    put(prose($0))
}

END {
    end_page("railhead(1) railhead-config(1) railhead(3)")
}

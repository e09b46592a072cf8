# Writing manual pages, for the other scripts here. `folder` and `version` are given; `page` is the file being written.

function put(line) {
    print line >page
}

# Not gsub(), whose reading of a backslash differs between awks.
function replace(text, old, new,    done, at) {
    for (done = ""; (at = index(text, old)); text = substr(text, at + length(old)))
        done = done substr(text, 1, at - 1) new
    return done text
}

function literal(text) {
    text = replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq")
    return "\\&" replace(replace(replace(text, "~", "\\(ti"), "^", "\\(ha"), "`", "\\(ga")
}

# What stands in backquotes is bold, and a link gives way to its words.
function prose(text,    count, parts, i) {
    gsub(/\]\([^)]*\)/, "\001", text)
    while (match(text, /\[[^[]*\001/))
        text = substr(text, 1, RSTART - 1) substr(text, RSTART + 1, RLENGTH - 2) substr(text, RSTART + RLENGTH)
    count = split(text, parts, "`")
    text = ""
    for (i = 1; i <= count; i++)
        text = text (i % 2 ? literal(parts[i]) : "\\fB" literal(parts[i]) "\\fP")
    return text
}

function begin_page(title, section, names, summary) {
    page = folder "/man" section "/" title "." section
    put(".TH " toupper(title) " " section " \"\" \"" version "\" Railhead")
    put(".nr HY 0\n.nh\n.ad l\n.SH NAME")
    put(replace(names, "-", "\\-") " \\- " summary)
}

function end_page(references,    count, parts, i) {
    put(".SH SEE ALSO")
    count = split(references, parts, " ")
    for (i = 1; i <= count; i++)
        put(".BR " replace(replace(parts[i], "-", "\\-"), "(", " (") (i < count ? "," : ""))
    close(page)
}

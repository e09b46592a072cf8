# The pages of section 3, of railhead.h: railhead(3) of its opening comment, one for each of its "---- Parts ----", and a link
# for each function. A comment describes the declarations below it, up to an empty line. A function whose name ends in _abi
# is shown as it is called.

function add(roff) {
    body[parts] = body[parts] roff "\n"
}

# The opening comment has its headings in a column of their own.
function add_comment(    count, lines, i) {
    count = split(comment, lines, "\n")
    for (i = 1; i < count; i++) {
        if (!parts && lines[i] ~ /^[A-Z][a-z]+  +[^ ]/) {
            add(".TP\n.B " substr(lines[i], 1, index(lines[i], " ") - 1))
            sub(/^[^ ]+/, "", lines[i])
        }
        sub(/^ +/, "", lines[i])
        if (lines[i] != "")
            add(prose(lines[i]))
        else if (i > 1 && i < count - 1 && (parts || lines[i + 1] !~ /^[A-Z][a-z]+  /))
            add(".sp")
    }
    comment = ""
}

function end_entry() {
    if (declarations != "")
        add(".PP\n" substr(declarations, 1, length(declarations) - 1))
    if (comment != "") {
        add(declarations != "" ? ".RS" : ".PP")
        add_comment()
        if (declarations != "")
            add(".RE")
    }
    declarations = ""
}

function add_name(name) {
    names[parts] = names[parts] " " name
}

function add_function(text,    before) {
    gsub(/ +/, " ", text)
    sub(/^ /, "", text)
    sub(/_abi\(int abi(, )?/, "(", text)
    if (sub(/ __attribute__\(\(noreturn\)\)/, "", text))
        text = "_Noreturn " text
    match(text, /rh_[a-z0-9_]+\(/)
    before = substr(text, 1, RSTART - 1)
    add_name(substr(text, RSTART, RLENGTH - 1))
    declarations = declarations ".in +4n\n.ti -4n\n" literal(before) "\\fB" substr(text, RSTART, RLENGTH - 1) "\\fP" \
        literal(substr(text, RSTART + RLENGTH - 1)) "\n.in\n"
}

function add_verbatim(line) {
    if (!sub(/\.EE\n$/, "", declarations))
        declarations = declarations ".EX\n"
    declarations = declarations literal(line) "\n.EE\n"
}

BEGIN { parts = 0 }

/^\/\* ---- / {
    end_entry()
    match($0, /---- .* ----/)
    titles[++parts] = substr($0, RSTART + 5, RLENGTH - 10)
    in_comment = !/\*\/$/
    next
}

/^\/\*/ {
    end_entry()
    in_comment = 1
}

in_comment {
    in_comment = !sub(/ ?\*\/$/, "")
    sub(/^(\/\*| \*) ?/, "")
    comment = comment $0 "\n"
    next
}

/^$/ && !in_braces { end_entry(); next }
in_body { in_body = !/^}/; next }
/^[{]/ { in_body = 1; next }
/^#define rh_[a-z0-9_]+\(\.\.\.\)/ || /^#define RAILHEAD_H/ { next }
/^#/ && !/^#define/ || /^extern "C"/ || /^}$/ { next }

prototype != "" || !in_braces && !/^(typedef|#|enum)/ && /^[a-z_].*rh_[a-z0-9_]+\(/ {
    prototype = prototype " " $0
    if (match(prototype, /\)(;|$)/)) {
        remark = substr(prototype, RSTART + RLENGTH)
        add_function(substr(prototype, 1, RSTART) ";" remark)
        prototype = ""
    }
    next
}

{
    if (match($0, /^#define rh_[a-z0-9_]+/))
        add_name(substr($0, 9, RLENGTH - 8))
    if (/[{]$/ || /^}/)
        in_braces = /[{]$/
    add_verbatim($0)
}

function page_of(part,    title) {
    title = tolower(titles[part])
    sub(/:.*/, "", title)
    sub(/^the /, "", title)
    gsub(/[^a-z]+/, "-", title)
    return "railhead-" title
}

function put_synopsis() {
    put(".SH SYNOPSIS\n.B #include <railhead.h>\n.PP")
    put(prose("Compile and link with `pkg-config --cflags --libs railhead`.") "\n.SH DESCRIPTION")
}

function write_part(part,    count, each, i, link) {
    begin_page(page_of(part), 3, page_of(part) replace(names[part], " ", ", "), titles[part])
    put_synopsis()
    printf "%s", substr(body[part], body[part] ~ /^\.PP/ ? 5 : 1) >page
    end_page("railhead(3)")
    count = split(names[part], each, " ")
    for (i = 1; i <= count; i++) {
        link = folder "/man3/" each[i] ".3"
        print ".so man3/" page_of(part) ".3" >link
        close(link)
    }
}

END {
    end_entry()
    for (part = 1; part <= parts; part++)
        write_part(part)
    begin_page("railhead", 3, "railhead", "library for the processes of a cluster job")
    put_synopsis()
    printf "%s", substr(body[0], 5) >page
    put(".SH PAGES")
    for (part = 1; part <= parts; part++)
        put(".TP\n.BR " replace(page_of(part), "-", "\\-") " (3)\n" literal(substr(replace(names[part], " ", ", "), 3)))
    end_page("railhead(1) railhead(5)")
}

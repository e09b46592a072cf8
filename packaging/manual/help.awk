# The page `name`(1), of what --help prints.

NR == 1 {
    begin_page(name, 1, name, summary)
    put(".SH SYNOPSIS")
    part = "usage"
}

part == "usage" && /^$/ {
    put(".SH DESCRIPTION")
    part = "text"
    next
}

part == "usage" {
    sub(/^(Usage:)? +/, "")
    put("\\fB" literal($0) "\\fP\n.br")
    next
}

# A table keeps its layout.
part == "text" && /^  / != in_table {
    in_table = !in_table
    put(in_table ? ".nf" : ".fi")
}

/^(Options|Commands):$/ {
    part = toupper(substr($0, 1, length($0) - 1))
    put(".SH " part)
    next
}

/^$/ {
    part = "text"
    gap = 1
    next
}

part == "COMMANDS" {
    references = references " railhead-" $1 "(1)"
    put(".TP 10\n.B " $1)
    sub(/^ +[a-z]+ +/, "")
}

part == "OPTIONS" && match($0, /--[a-z-]+( [A-Z][^ ]*)?/) {
    spelling = substr($0, 1, RSTART + RLENGTH - 1)
    $0 = substr($0, RSTART + RLENGTH)
    sub(/^ +/, "", spelling)
    sub(/^ +/, "")
    put(".TP\n\\fB" literal(spelling) "\\fP")
}

{
    if (gap && part == "text")
        put(".PP")
    gap = 0
    put(prose($0))
}

END {
    end_page((references ? references : "railhead(1)") " railhead(3) railhead(5)")
}

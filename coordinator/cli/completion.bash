# shellcheck shell=bash
# Completes poolshift's commands and options from its own --help.
_poolshift() {
    local word path=() current=${COMP_WORDS[COMP_CWORD]} pattern='s/^  \([a-z][a-z-]*\)  .*/\1/p'
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if "$1" "${path[@]}" --help | sed -n "$pattern" | grep -qxFe "$word"; then path+=("$word"); fi
    done
    [[ $current != -* ]] || pattern='s/^ \{2,10\}\(-h, *\)\?\(--[a-z-]*\).*/\2/p'
    mapfile -t COMPREPLY < <(compgen -W "$("$1" "${path[@]}" --help | sed -n "$pattern")" -- "$current")
}
complete -o default -F _poolshift poolshift

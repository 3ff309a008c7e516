# shellcheck shell=bash
# Completion for bash. The command itself tells its words.
_tailrace() {
    local i word
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            if declare -F _command_offset >/dev/null; then
                _command_offset $((i + 1))
            elif ((i + 1 == COMP_CWORD)); then
                mapfile -t COMPREPLY < <(compgen -c -- "$2")
            fi
            return
        fi
    done
    [[ $COMP_CWORD == 1 || $2 == -* ]] || return 0
    while IFS=$'\t' read -r word _; do
        [[ $word != "$2"* || ($word == -* && $2 != -*) ]] || COMPREPLY+=("$word")
    done < <("$1" __words "${COMP_WORDS[@]:1:COMP_CWORD > 1}" 2>/dev/null)
    [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace 2>/dev/null || true
}
complete -o default -F _tailrace tailrace

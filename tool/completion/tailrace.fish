# Completion for fish. The command itself tells its words.
function __tailrace_complete
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l current (commandline --cut-at-cursor --current-token)
    if set -l dashes (contains --index -- -- $words)
        set --erase words[1..$dashes]
        complete --do-complete (string join ' ' -- (string escape -- $words) "$current")
    else if string match --quiet -- '--*=*' "$current"
        set -l parts (string split --max 1 = -- $current)
        printf '%s\n' $parts[1]=(__fish_complete_path $parts[2])
    else if string match --quiet -- '-*' "$current"
        $words[1] __words $words[2] 2>/dev/null
    else if not set --query words[2]
        $words[1] __words 2>/dev/null | string match --invert -- '-*'
    else
        __fish_complete_path "$current"
    end
end
complete --command tailrace --no-files --arguments '(__tailrace_complete)'

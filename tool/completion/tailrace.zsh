#compdef tailrace
# Completion for zsh. The command itself tells its words.

local -i dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
  shift $dashes words
  (( CURRENT -= dashes ))
  _normal
elif compset -P '--*=' || [[ $CURRENT != 2 && $PREFIX != -* ]]; then
  _files
else
  local -a known=(${(f)"$(${(Q)words[1]} __words ${words[2,CURRENT > 2 ? 2 : 1]} 2>/dev/null)"})
  known=(${known/$'\t'/:})
  [[ $PREFIX == -* ]] || known=(${known:#-*})
  local -a bare=(${known:#[^:]#=:*}) valued=(${(M)known:#[^:]#=:*})
  _describe word bare -- valued -S ''
fi

# shellcheck shell=bash
# shellcheck disable=SC2154  # recipe.sh sets $work_dir
# Keeps RESULTS true: one line for each system, only while it is current, and the final system last.
#
# Beside each scored decode lies a .scored_from file, with the checksums of what the score rests
# on. All paths here are relative to the work dir.

checksum() {
  if [ -f "$work_dir/$1" ]; then cksum <"$work_dir/$1"; else echo missing; fi
}

# record_result first|last DECODE WER_LINE FILE...: replace the decode's line in RESULTS.
record_result() {
  local place=$1 decode=$2 new="$3 $2" line file
  shift 3
  for file in "$@"; do
    printf '%s\t%s\n' "$(checksum "$file")" "$file"
  done >"$work_dir/$decode/.scored_from"
  touch "$work_dir/RESULTS"
  {
    [ "$place" = last ] || printf '%s\n' "$new"
    while IFS= read -r line; do
      [ "${line#*] }" = "$decode" ] || printf '%s\n' "$line"
    done <"$work_dir/RESULTS"
    [ "$place" = first ] || printf '%s\n' "$new"
  } >"$work_dir/.RESULTS.partial"
  mv "$work_dir/.RESULTS.partial" "$work_dir/RESULTS"
}

result_is_current() {
  local sum file
  [ -f "$work_dir/$1/.scored_from" ] || return
  while IFS=$'\t' read -r sum file; do
    [ "$(checksum "$file")" = "$sum" ] || return
  done <"$work_dir/$1/.scored_from"
}

drop_stale_results() {
  local line
  [ -f "$work_dir/RESULTS" ] || return 0
  while IFS= read -r line; do
    if result_is_current "${line#*] }"; then
      printf '%s\n' "$line"
    else
      printf 'This line is out of date, and has left RESULTS: %s\n' "$line" >&2
    fi
  done <"$work_dir/RESULTS" >"$work_dir/.RESULTS.partial"
  mv "$work_dir/.RESULTS.partial" "$work_dir/RESULTS"
}

# The experiment dir of each system in RESULTS, once each and a line each.
scored_experiments() {
  [ ! -f "$work_dir/RESULTS" ] || sed 's/^[^]]*] //; s,/[^/]*$,,' "$work_dir/RESULTS" | awk '!seen[$0]++'
}

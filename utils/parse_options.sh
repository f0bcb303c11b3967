# shellcheck shell=bash
# Kaldi's option parsing. Give each option a default, then source this file:
#
#   num_jobs=4
#   . utils/parse_options.sh    # --num-jobs 8 sets num_jobs=8, and the arguments stay in "$@"
#
# An option whose default is true or false takes only those. --config FILE is sourced first, so
# flags override it, and --help prints $help_message.
#
# Beyond Kaldi: --key=value works, a boolean with no value is true, and an option whose default
# is an array may be repeated.

_option_error() {
  printf '%s: %s\n' "$0" "$1" >&2
  exit 1
}

_option_is_boolean() {
  [ "${!1:-}" = true ] || [ "${!1:-}" = false ]
}

# _option_set FLAG VARIABLE VALUE
_option_set() {
  if _option_is_boolean "$2" && [ "$3" != true ] && [ "$3" != false ]; then
    _option_error "$1 must be true or false, not '$3'."
  elif [ "$2" = cmd ] && [ -z "$3" ]; then
    _option_error "--cmd is empty. Check that the variable passed to it is set."
  fi
  case $(declare -p "$2") in
    "declare -a"*) eval "$2+=(\"\$3\")" ;;
    *) eval "$2=\$3" ;;
  esac
}

_option_previous=
for _option_word in "$@"; do
  case $_option_previous:$_option_word in
    --config:*) _option_value=$_option_word ;;
    *) _option_value=${_option_word#--config=} ;;
  esac
  if [ "$_option_previous" = --config ] || [ "$_option_value" != "$_option_word" ]; then
    if [ ! -r "$_option_value" ] || [ -d "$_option_value" ]; then
      _option_error "cannot read the config file '$_option_value'."
    fi
    case $_option_value in */*) ;; *) _option_value=./$_option_value ;; esac # not from PATH
    # shellcheck source=/dev/null
    . "$_option_value"
  fi
  _option_previous=$_option_word
done

while [ $# -gt 0 ]; do
  case $1 in
    --help | -h)
      printf '%b\n' "${help_message:-This script has no help.}"
      exit 0
      ;;
    --) shift && break ;;
    --*) ;;
    *) break ;;
  esac

  _option_flag=${1%%=*}
  _option_name=${_option_flag#--}
  _option_name=${_option_name//-/_}
  if [ "$_option_name" != config ]; then
    if [[ ! $_option_name =~ ^[A-Za-z][A-Za-z0-9_]*$ ]] || ! declare -p "$_option_name" &>/dev/null; then
      _option_error "invalid option $_option_flag. See --help."
    fi
  fi

  if [ "$1" != "$_option_flag" ]; then
    _option_value=${1#*=}
    # The shell expands no tilde after an equals sign.
    case $_option_value in \~/*) _option_value=$HOME${_option_value#\~} ;; esac
  elif _option_is_boolean "$_option_name" && [[ ${2---} == --* ]]; then
    _option_value=true
  elif [ $# -ge 2 ]; then
    shift
    _option_value=$1
  else
    _option_error "$_option_flag needs a value."
  fi
  shift

  # A script with a config variable of its own, as many of Kaldi's have, gets the file's name too.
  if declare -p "$_option_name" &>/dev/null; then
    _option_set "$_option_flag" "$_option_name" "$_option_value"
  fi
done

unset _option_previous _option_word _option_flag _option_name _option_value
unset -f _option_error _option_is_boolean _option_set

# shellcheck shell=bash
# shellcheck disable=SC2034  # $python is for whoever sources this
# Source this in bash or zsh to put asrtrain and these utilities on the PATH. It also sets $python,
# the interpreter that has asrtrain. A checkout with none installed gets a virtual environment.

# `asrtrain init` writes the folder of its own program here.
installed_in=

# zsh has the name of a sourced file in $0.
asrtrain_root=$(CDPATH='' cd -- "$(dirname "${BASH_SOURCE[0]:-$0}")/.." >/dev/null && pwd)

# The Python beside the asrtrain program, or the one that it names, or any that can import it.
find_installed_python() {
  local program candidate
  if [ -n "${ZSH_VERSION:-}" ]; then
    program=$(whence -p asrtrain) || return
  else
    program=$(type -P asrtrain) || return
  fi
  for candidate in "${program%/*}/python" "$(sed -n '1s/^#!\(.*python[0-9.]*\).*/\1/p' "$program")" \
    "$(dirname "$(readlink "$program")")/python" python3 python; do
    if "$candidate" -P -c 'import asrtrain' 2>/dev/null; then
      python=$candidate
      return 0
    fi
  done
  return 1
}

# make_venv DIR, with the first Python of a supported version.
make_venv() {
  local candidate
  for candidate in python3 python3.11 python3.12 python3.13 python3.14 python; do
    if "$candidate" -c 'import sys; sys.exit(not 11 <= sys.version_info[1] <= 14)' 2>/dev/null; then
      "$candidate" -m venv "$1" && return
      echo "$candidate cannot make a virtual environment. On Debian, install python3-venv." >&2
      return 1
    fi
  done
  echo "asrtrain needs Python 3.11 to 3.14, and there is none on the PATH. Install one." >&2
  return 1
}

# discard_broken_venv DIR, but never one that the user made.
discard_broken_venv() {
  local installer
  [ -f "$1/.made_by_asrtrain" ] || return 0
  if installer=$(cat "$1/.installing" 2>/dev/null); then
    if [ "$installer" != $$ ] && kill -0 "$installer" 2>/dev/null; then
      echo "Process $installer is setting up $1. Wait for it, or delete that folder." >&2
      return 1
    fi
    echo "The last set-up did not finish, so it starts again." >&2
    rm -rf "$1"
  elif ! "$1/bin/asrtrain" --version &>/dev/null; then # the checkout moved, or its Python is gone
    rm -rf "$1"
  fi
}

# use_venv [EXTRA]: install the checkout into .venv, unless that is done, and put it on the PATH.
use_venv() {
  local venv=$asrtrain_root/.venv constraints=$asrtrain_root/utils/constraints.txt extra=${1:-} stamp
  stamp=$(cat "$asrtrain_root/pyproject.toml" "$constraints" | cksum)
  discard_broken_venv "$venv" || return
  if [ "$(cat "$venv/.installed$extra" 2>/dev/null)" != "$stamp" ]; then
    echo "Installing asrtrain into $venv. This happens once, and takes a few minutes." >&2
    [ -e "$venv" ] || { mkdir "$venv" && touch "$venv/.made_by_asrtrain"; } || return
    echo $$ >"$venv/.installing"
    [ -x "$venv/bin/python" ] || make_venv "$venv" || return
    if ! "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
      --constraint "$constraints" --editable "$asrtrain_root${extra:+[$extra]}" >&2; then
      echo "pip could not install asrtrain. Fix what it reports above, and run this again." >&2
      return 1
    fi
    echo "$stamp" | tee "$venv/.installed$extra" >"$venv/.installed"
    rm "$venv/.installing"
  fi
  export PATH=$venv/bin:$PATH
  python=$venv/bin/python
}

export PATH=$PATH:$asrtrain_root/utils${installed_in:+:$installed_in}
python=
if ! find_installed_python; then
  if [ -f "$asrtrain_root/utils/constraints.txt" ]; then
    use_venv
  else
    echo "asrtrain is not on the PATH. Activate the environment that it is installed in." >&2
    false
  fi
fi

#!/usr/bin/env bash
# Sets up whatever is missing, and runs the quick tests. Any arguments go to pytest.
set -euo pipefail
cd -- "$(dirname "${BASH_SOURCE[0]}")/.."
. utils/path.sh

# An installed asrtrain will do only if it is this checkout, with the test tools beside it.
ready='import asrtrain, os, praatio, pytest, tensorboard, xdist
assert os.path.samefile(asrtrain.__path__[0], "asrtrain")'
if ! "$python" -P -c "$ready" 2>/dev/null; then
  use_venv test
fi
# The workers share the cores, and torch's threads spin while they wait for each other.
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-1}
exec "$python" -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal "$@"

"""What a runner starts: python -m asrtrain.jobs LOG_DIR/NAME.J"""

import sys

from asrtrain.base.logs import start_logging
from asrtrain.jobs.runners import run_job

if __name__ == "__main__":
    start_logging("info", None)
    sys.exit(run_job(sys.argv[1]))

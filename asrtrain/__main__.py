import sys

from asrtrain.cli.main import main

sys.exit(main())

"""`python -m logitkit` is the command."""

import sys

from logitkit.cli import main

sys.exit(main())

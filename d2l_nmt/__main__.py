import sys

from d2l_nmt.cli.main import main

sys.exit(main())

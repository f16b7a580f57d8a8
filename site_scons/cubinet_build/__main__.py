"""`python -m cubinet_build` is the `cubinet` command."""

from ._cli import main

raise SystemExit(main())

"""``python -m qoelab`` is the ``qoe`` command."""

from qoelab.cli import main

main()

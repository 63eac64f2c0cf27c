"""Times cases beside the installed peers: `python -m tilewright.compare --help`."""

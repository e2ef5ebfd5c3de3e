"""`python -m stokesd.daemon` is the `stokesd` command."""

from stokesd.daemon.cli import main

if __name__ == "__main__":
    main()

"""The entry point. It imports nothing at first, so that even an early Ctrl-C ends without a traceback."""


def run() -> None:
    try:
        from aegis_cli.main import main

        main()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    run()

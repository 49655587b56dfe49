"""The entry point. It imports almost nothing at first, so that even an early Ctrl-C ends without a traceback."""

import sys

# Long enough for the main thread to leave the hook, which would swallow the interrupt too.
_REPEAT_SECONDS = 0.01


def run() -> None:
    try:
        sys.unraisablehook = _repeat_a_lost_interrupt
        from aegis_cli.main import main

        main()
    except (KeyboardInterrupt, Exception) as error:
        # A class or an extension module that is interrupted while it is being made raises an error of its own.
        if any(isinstance(each, KeyboardInterrupt) for each in (error, error.__cause__)):
            raise SystemExit(130) from None
        raise


def _repeat_a_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python prints and drops a Ctrl-C that lands in a finaliser or a weak reference's callback, as imports have."""
    if lost.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(lost)
    elif not sys.is_finalizing():
        import os
        import signal
        import threading

        timer = threading.Timer(_REPEAT_SECONDS, os.kill, [os.getpid(), signal.SIGINT])
        timer.daemon = True
        timer.start()


if __name__ == "__main__":
    run()

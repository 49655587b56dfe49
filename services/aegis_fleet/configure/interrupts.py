"""The fork server imports this first, so that Ctrl-C ends it and its workers without a traceback from each."""

import signal

if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)

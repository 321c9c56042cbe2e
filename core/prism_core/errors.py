"""The ways PRISM stops. Each message is complete: it is shown without a traceback."""


class PrismError(Exception):
    exit_code = 1


class InputError(PrismError):
    """Something the user supplied is wrong. The message names the file, the place and the fix."""

    exit_code = 2


class Fault(PrismError):
    """Work could not be done as specified. It stops the run, so that it is never taken for silence."""


class Breach(Fault):
    """A stored file is not what its manifest says, or a step reached outside its scope."""

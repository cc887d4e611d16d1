"""Faults that reach a person. Each message names the cause and, where there is one, the cure."""


class GatewayError(Exception):
    """The command line prints it as one line and exits with `exit_code`."""

    exit_code = 1


class InputError(GatewayError):
    """A file, an option or a setting is wrong."""

    exit_code = 2


class ModelError(GatewayError):
    """A model could not be reached, failed, or was not the one asked for."""


class HttpError(GatewayError):
    """The gateway answers an HTTP request itself, in the client's wire format."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        upstream_fields: dict[str, object] | None = None,
        *,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.upstream_fields = status, code, upstream_fields or {}
        self.headers = headers or {}

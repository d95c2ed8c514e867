"""Where tokens that expire come from. The pool fetches and renews them, in a thread."""

import hashlib
import re
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC
from importlib.util import find_spec
from typing import Any

from asynceval.core.errors import UsageError
from asynceval.core.request import Blob
from asynceval.core.settings import Model
from asynceval.providers.base import Credential, HttpRequest, HttpResponse, Token
from asynceval.providers.bodies import split_body

COMMAND_SECONDS = 60
_HASHED_BYTES = 2**20
_KEY_LIKE = re.compile(r"(?=.*\d)\S{8,}")


def _require(module: str, extra: str, model: Model) -> None:
    try:
        is_installed = find_spec(module) is not None
    except ModuleNotFoundError:
        is_installed = False
    if not is_installed:
        raise UsageError(
            f"Signing in for {model.name} needs a library: pip install 'asynceval[{extra}]'. "
            f"Or give a key, or {model.flag('token-command')}."
        )


class Command(Credential):
    """No message shows its arguments or what it prints, since either can be a secret."""

    def __init__(self, model: Model, command: str) -> None:
        flag = model.flag("token-command")
        try:
            self._arguments = shlex.split(command)
            program = self._arguments[0]
        except (ValueError, IndexError):
            raise UsageError(f"{flag} must be a command, with its quotes closed.") from None
        super().__init__(
            f"command {command}",
            source=f"the command {program}",
            fix=f"Check that {flag} prints a valid token and nothing else. It is run without a shell.",
        )

    def fetch(self) -> Token:
        try:
            done = subprocess.run(
                self._arguments, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise OSError(f"it did not end in {COMMAND_SECONDS} s") from None
        printed = done.stdout.decode("utf-8-sig", "replace").strip().removeprefix("Bearer ")
        if done.returncode:
            complaint = done.stderr.decode(errors="replace")
            # A usage message quotes the arguments. Those without a digit are words that advice needs.
            values = (argument.partition("=")[2] or argument for argument in self._arguments[1:])
            for word in (*printed.split(), *filter(_KEY_LIKE.fullmatch, values)):
                complaint = complaint.replace(word, "...")
            raise OSError(f"it exited with status {done.returncode}. {complaint}")
        if len(printed.split()) != 1 or not (printed.isascii() and printed.isprintable()):
            raise OSError("it printed more than a token" if printed else "it printed nothing")
        return Token(printed)


class GoogleCloud(Credential):
    def __init__(self, model: Model, environ: Mapping[str, str]) -> None:
        _require("google.auth", "vertex", model)
        super().__init__(
            f"google {environ.get('GOOGLE_APPLICATION_CREDENTIALS', '')}",
            source="Google's default credentials",
            fix="Run 'gcloud auth application-default login' or set GOOGLE_APPLICATION_CREDENTIALS, "
            "and check that the account may use Vertex AI in this project.",
        )

    def fetch(self) -> Token:
        import google.auth
        from google.auth.transport.requests import Request

        found: Any = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
        found.refresh(Request())
        return Token(
            found.token,
            found.expiry and found.expiry.replace(tzinfo=UTC).timestamp(),
            headers={"x-goog-user-project": found.quota_project_id} if found.quota_project_id else {},
        )


class Entra(Credential):
    def __init__(self, model: Model, environ: Mapping[str, str]) -> None:
        _require("azure.identity", "azure", model)
        super().__init__(
            f"entra {environ.get('AZURE_TENANT_ID', '')} {environ.get('AZURE_CLIENT_ID', '')}",
            source="Microsoft Entra",
            fix="Run 'az login' or set a service principal's AZURE_ variables, "
            "and check that the account has a role on this resource.",
        )

    def fetch(self) -> Token:
        from azure.identity import DefaultAzureCredential

        # A new one each time, as it would hand back from its cache the token that was just refused.
        with DefaultAzureCredential() as credential:
            token = credential.get_token("https://cognitiveservices.azure.com/.default")
        return Token(token.token, token.expires_on)


class AwsSignature(Credential):
    def __init__(self, model: Model, environ: Mapping[str, str], service: str, region: str) -> None:
        _require("botocore", "bedrock", model)
        super().__init__(
            f"aws {environ.get('AWS_PROFILE', '')}",
            source="the AWS credentials",
            fix="Set AWS_BEARER_TOKEN_BEDROCK, or sign in as the AWS command line does, "
            "and check that the account may invoke this model.",
        )
        self._service, self._region = service, region

    def fetch(self) -> Token:
        from botocore.session import Session

        found = Session().get_credentials()
        if found is None:
            raise OSError("none were found")
        keys = found.get_frozen_credentials()
        return Token(keys.secret_key, key_id=keys.access_key, session=keys.token)

    def sign(self, request: HttpRequest, token: Token) -> HttpRequest:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        body_hash = hashlib.sha256()
        for chunk in split_body(request.body, _HASHED_BYTES):
            body_hash.update(b"".join(map(_read, chunk)))
        signer = SigV4Auth(Credentials(token.key_id, token.value, token.session), self._service, self._region)
        signer.payload = lambda _: body_hash.hexdigest()  # It would want the whole body in memory.
        signed = AWSRequest(request.method, request.url, dict(request.headers))
        signer.add_auth(signed)
        return replace(request, headers=dict(signed.headers.items()))

    def was_refused(self, response: HttpResponse) -> bool:
        return super().was_refused(response) or (response.status == 403 and b"expired" in response.body)


def _read(piece: bytes | Blob) -> bytes:
    return piece if isinstance(piece, bytes) else piece.read()

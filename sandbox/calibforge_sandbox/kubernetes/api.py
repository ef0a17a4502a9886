"""The connection to a cluster's API server, and what its errors mean.

Objects travel as plain JSON: the client's generated models cost more CPU than the requests do.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

import aiohttp
import anyio
import orjson

from calibforge_sandbox.errors import EngineUnavailable, SandboxError
from calibforge_sandbox.settings import KubernetesSettings

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient, Configuration

Json = dict[str, Any]
T = TypeVar("T")

_API_SECONDS = 60
_REQUESTS_AT_ONCE = 64
_HEARTBEAT_SECONDS = 30
_WATCH_SECONDS = 20


class Refused(SandboxError):
    """The API server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes answered {status}: {message}")
        self.status = status
        self.message = message


class Cluster:
    """One namespace. Methods raise Refused, or EngineUnavailable if the server cannot be used at all."""

    def __init__(self, client: "ApiClient", settings: KubernetesSettings) -> None:
        self.settings = settings
        self.pods = f"/api/v1/namespaces/{settings.namespace}/pods"
        self.policies = f"/apis/networking.k8s.io/v1/namespaces/{settings.namespace}/networkpolicies"
        self._config = client.configuration
        self._session: aiohttp.ClientSession = client.rest_client.pool_manager
        self._requests = anyio.Semaphore(_REQUESTS_AT_ONCE)

    async def request(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        async with self._requests:
            with self._errors(), anyio.fail_after(_API_SECONDS):
                async with await self._open(method, path, body, query) as response:
                    answer: Json = orjson.loads(await response.read())
                    return answer

    async def watch(self, pod: str, until: Callable[[str, Json], bool]) -> Json | None:
        """Show `until` each state of the pod, for a while. Gives the state that it accepts."""
        query = {"watch": "1", "fieldSelector": f"metadata.name={pod}", "resourceVersion": "0"}
        with self._errors(), anyio.move_on_after(_WATCH_SECONDS):
            async with await self._open("GET", self.pods, None, query) as response:
                async for line in response.content:
                    event = orjson.loads(line)
                    state: Json = event["object"]
                    if event["type"] != "ERROR" and until(event["type"], state):
                        return state
            await anyio.sleep(1)
        return None

    async def exec(self, pod: str, container: str, argv: Sequence[str]) -> aiohttp.ClientWebSocketResponse:
        query = [("container", container), *((name, "1") for name in ("stdin", "stdout", "stderr"))]

        async def attempt(options: Json) -> aiohttp.ClientWebSocketResponse:
            try:
                return await self._session.ws_connect(
                    f"{self._config.host}{self.pods}/{pod}/exec",
                    params=[*query, *(("command", word) for word in argv)],
                    # Unlike v5, this is passed through to the node, so a heartbeat notices a lost one.
                    protocols=["v4.channel.k8s.io"],
                    heartbeat=_HEARTBEAT_SECONDS,
                    **options,
                )
            except aiohttp.WSServerHandshakeError as error:
                raise Refused(error.status, f"cannot start a process in pod {pod}") from error

        with self._errors(), anyio.fail_after(_API_SECONDS):
            return await self._logged_in(attempt)

    async def _open(
        self, method: str, path: str, body: Json | None, query: dict[str, str]
    ) -> aiohttp.ClientResponse:
        async def attempt(options: Json) -> aiohttp.ClientResponse:
            if method == "PATCH":
                options["headers"]["Content-Type"] = "application/merge-patch+json"
            url = f"{self._config.host}{path}"
            response = await self._session.request(method, url, params=query, json=body, **options)
            if response.ok:
                return response
            is_json = response.content_type == "application/json"
            message = (await response.json()).get("message", "") if is_json else await response.text()
            raise Refused(response.status, message[:1000])

        return await self._logged_in(attempt)

    async def _logged_in(self, attempt: Callable[[Json], Awaitable[T]]) -> T:
        """Wait out throttling, and read the kubeconfig again if a token has expired: runs outlast them."""
        renewed = False
        while True:
            token = await self._config.get_api_key_with_prefix("BearerToken")
            options = {"proxy": self._config.proxy, "server_hostname": self._config.tls_server_name}
            try:
                return await attempt(options | {"headers": {"Authorization": token} if token else {}})
            except Refused as error:
                if error.status == 429:
                    await anyio.sleep(1)
                elif error.status != 401:
                    raise
                elif renewed:
                    raise EngineUnavailable(f"{self._config.host} rejects the kubeconfig's login") from error
                else:
                    await _load_login(self._config, self.settings)
                    renewed = True

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError, orjson.JSONDecodeError) as error:
            cause = str(error) or "no answer in time"
            raise EngineUnavailable(f"Kubernetes is not available at {self._config.host}: {cause}") from error


async def _load_login(config: "Configuration", settings: KubernetesSettings) -> None:
    from kubernetes_asyncio.config import load_incluster_config, load_kube_config

    named = str(settings.kubeconfig or os.environ.get("KUBECONFIG", ""))
    try:
        if not named and "KUBERNETES_SERVICE_HOST" in os.environ:
            load_incluster_config(client_configuration=config)
        else:
            await load_kube_config(named or "~/.kube/config", settings.context, config)
    except Exception as error:  # The loader lets through whatever YAML or a login plugin raises.
        # A YAML error goes on to quote the file, which may hold a token.
        cause = str(error).partition("\n")[0]
        raise EngineUnavailable(f"cannot use the kubeconfig {named or '~/.kube/config'}: {cause}") from None


@asynccontextmanager
async def connect(settings: KubernetesSettings) -> AsyncIterator[Cluster]:
    if not (find_spec("kubernetes_asyncio") and find_spec("docker")):
        raise EngineUnavailable(
            "the Kubernetes back end needs an extra: pip install 'calibforge[kubernetes]'"
        )
    from kubernetes_asyncio.client import ApiClient, Configuration

    config = Configuration()
    await _load_login(config, settings)
    # Each open shell holds a connection.
    config.connection_pool_maxsize = 0
    try:
        client = ApiClient(config)
    except OSError as error:
        raise EngineUnavailable(f"cannot use the kubeconfig's certificates: {error}") from error
    try:
        yield Cluster(client, settings)
    finally:
        with anyio.CancelScope(shield=True):
            await client.close()

"""Other caches: nginx, LiteLLM and TensorZero. Each raises AbsentError if it is not installed."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from benchmarks.ports import free_port
from benchmarks.throughput.bench import Bench, scratch
from benchmarks.throughput.errors import AbsentError
from benchmarks.throughput.servers import Server, base_url, spawned
from benchmarks.throughput.traffic import API_KEY, MODEL, PATH, Shape

NGINX, LITELLM, TENSORZERO = "nginx", "LiteLLM", "TensorZero"

_NGINX_KEY = """
function key(r) { return require('crypto').createHash('sha256').update(r.requestBuffer).digest('hex'); }
export default { key };
"""
_NGINX_CONFIG = """
load_module {module};
{user}
daemon off;
worker_processes 1;
worker_rlimit_nofile 8192;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    client_body_buffer_size 256k;
    client_body_in_single_buffer on;
    keepalive_requests 1000000000;
    open_file_cache max=4000;
    js_import digest from key.js;
    js_set $body_digest digest.key;
    proxy_cache_path cache keys_zone=answers:10m inactive=1d;
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass {upstream};
            proxy_cache answers;
            proxy_cache_methods POST;
            proxy_cache_key $body_digest;
            proxy_cache_valid 200 1d;
        }}
    }}
}}
"""

# LiteLLM's memory cache holds 200 answers and has no setting for more, so a callback module raises that.
_LITELLM_ROOM = """
import litellm
from litellm.integrations.custom_logger import CustomLogger

litellm.cache.cache.max_size_in_memory = 1_000_000
nothing = CustomLogger()
"""
_LITELLM_OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY_DISABLED": "true"}

_TENSORZERO_CONFIG = """
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false
cache.backend = "valkey"

[models.small]
routing = ["local"]

[models.small.providers.local]
type = "openai"
api_base = "{upstream}"
model_name = "{model}"
api_key_location = "none"
"""
# The gateway chooses its own port, so the script writes that down and then listens on the one it was given.
_TENSORZERO_START = """
import pathlib, signal, socket, subprocess, sys, time
from tensorzero.tensorzero import _start_http_gateway

valkey, valkey_port, ready_port = sys.argv[1:]
subprocess.Popen([valkey, "--bind", "127.0.0.1", "--port", valkey_port, "--save", ""])
while socket.socket().connect_ex(("127.0.0.1", int(valkey_port))):
    time.sleep(0.01)
gateway = _start_http_gateway(
    config_file="tensorzero.toml", clickhouse_url=None, postgres_url=None,
    valkey_url=f"redis://127.0.0.1:{valkey_port}", async_setup=False,
)
pathlib.Path("base_url").write_text(gateway.base_url)
ready = socket.create_server(("127.0.0.1", int(ready_port)))
signal.pause()
"""
_TENSORZERO_MODEL = b'"tensorzero::model_name::small","tensorzero::cache_options":{"enabled":"on"}'


async def nginx(bench: Bench) -> Server:
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if program is None:
        raise AbsentError("nginx is not installed")
    build = subprocess.run([program, "-V"], capture_output=True, text=True).stderr
    modules = re.search(r"--modules-path=(\S+)", build)
    module = Path(modules[1] if modules else "/usr/local/nginx/modules", "ngx_http_js_module.so")
    if not module.exists():
        raise AbsentError("nginx's njs module is not installed")
    bench.versions[NGINX] = build.partition("/")[2].split()[0]

    folder, port = bench.until_the_end.enter_context(scratch()), free_port()
    # Under root, nginx's worker would become a user who cannot enter the folder.
    user = "user root;" if os.geteuid() == 0 else ""
    config = _NGINX_CONFIG.format(module=module, user=user, port=port, upstream=bench.upstream.origin)
    (folder / "nginx.conf").write_text(config)
    (folder / "key.js").write_text(_NGINX_KEY)
    command = [program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    return await bench.until_the_end.enter_async_context(spawned(bench, NGINX, port, command, folder))


async def litellm(bench: Bench) -> Server:
    program = shutil.which(bench.plan.litellm or "litellm")
    if program is None:
        raise AbsentError("LiteLLM is not on PATH; name it with --litellm")
    bench.say("starting LiteLLM")
    folder, port = bench.until_the_end.enter_context(scratch()), free_port()
    model = {"model": f"openai/{MODEL}", "api_base": base_url(bench.upstream.origin), "api_key": API_KEY}
    # By default it caches no request of more than four messages.
    cache = {"type": "local", "ttl": 86_400, "max_messages": None}
    settings = {"cache": True, "cache_params": cache, "callbacks": "room.nothing"}
    config = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "litellm_settings": settings,
        "general_settings": {"master_key": API_KEY},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    (folder / "room.py").write_text(_LITELLM_ROOM)
    command = [
        os.path.abspath(program),
        "--config",
        "config.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    # None of the user's keys or databases may reach it.
    env = {"PATH": os.environ["PATH"], "HOME": str(folder)} | _LITELLM_OFFLINE
    server = await bench.until_the_end.enter_async_context(
        spawned(bench, LITELLM, port, command, folder, env)
    )
    # Its version comes with any answer.
    body = Shape().body(bench.new_numbers(1)[0])
    async with bench.client.post(server.origin + PATH, data=body) as reply:
        bench.versions[LITELLM] = reply.headers.get("x-litellm-version", "of unknown version")
    return server


async def tensorzero(bench: Bench) -> Server:
    """Start the Rust gateway with Valkey as its cache, both on the servers' core."""
    python, valkey = bench.plan.tensorzero, shutil.which("valkey-server")
    if not python.exists() or valkey is None:
        raise AbsentError("it needs the environment that `make bench` installs, and valkey-server on PATH")
    bench.versions[TENSORZERO] = next(python.parent.parent.glob("lib/*/*/tensorzero-*")).stem.partition("-")[
        2
    ]
    folder, port = bench.until_the_end.enter_context(scratch()), free_port()
    config = _TENSORZERO_CONFIG.format(upstream=base_url(bench.upstream.origin), model=MODEL)
    (folder / "tensorzero.toml").write_text(config)
    command = [str(python), "-c", _TENSORZERO_START, valkey, str(free_port()), str(port)]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "RUST_LOG": "error"}
    env["TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS"] = "1"
    server = await bench.until_the_end.enter_async_context(
        spawned(bench, TENSORZERO, port, command, folder, env)
    )
    return replace(
        server,
        origin=(folder / "base_url").read_text().rstrip("/").removesuffix("/v1"),
        reword=lambda body: body.replace(f'"{MODEL}"'.encode(), _TENSORZERO_MODEL, 1),
    )


async def installed(bench: Bench, *names: str) -> list[Server]:
    """Those of these peers that are installed. They start when first wanted, and stay for the run."""
    servers = []
    for name in names:
        try:
            servers.append(await bench.once({NGINX: nginx, LITELLM: litellm, TENSORZERO: tensorzero}[name]))
        except AbsentError as absence:
            bench.say(f"skipping {name}: {absence}")
    return servers

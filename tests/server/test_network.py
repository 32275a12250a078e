import json
import logging
import subprocess

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from appliance.client import ApplianceError, Client
from appliance.core.config.schema import ServerConfig
from appliance.server import guard
from appliance.store import keys
from tests.isolated import in_namespaces


def test_through_a_real_tunnel_that_comes_late_and_drops_in_mid_run(tmp_path):
    in_namespaces("tests.server.tunnel_scenario", tmp_path)


@pytest.mark.parametrize("entry", ["0.0.0.0:1", "[::]:1", "*:1", ":1", "8.8.8.8:1", "box.example.com:1"])
def test_a_wildcard_or_public_address_is_refused_with_the_remedy(entry):
    with pytest.raises(ValueError, match="wg0:8700"):
        ServerConfig(listen=(entry,))


def test_host_and_origin_are_checked(box):
    box.configure(server='listen = ["127.0.0.1:0"]\nnames = ["Box.Example.org"]')

    def status(**headers):
        return box.http("GET", "/v1/status", headers={"x-api-key": box.owner_key} | headers).status_code

    for host in ("box:8700", "box.tail1234.ts.net", "100.64.0.7:8700", "[fd7a::1]:8700", "box.example.org"):
        assert status(Host=host) == status(Host=host, Origin=f"http://{host}") == 200, host
    for host in ("evil.example", "8.8.8.8", "box.lan.evil.example:8700", "[", "box.example.org.evil.example"):
        assert status(Host=host) == 403, host
    for origin in ("http://evil.example", "null", "http://127.0.0.1:1", "http://[", ""):
        assert status(Origin=origin) == 403, origin
    assert box.http("GET", "/", headers={"Host": "evil.example"}).status_code == 403


def test_bad_keys_are_slowed_a_good_one_is_not_and_none_is_logged(box, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "appliance")
    caplog.set_level(logging.DEBUG, "uvicorn")
    monkeypatch.setattr(guard, "MOST_WAITING", 0)
    statuses = [box.http("GET", "/v1/status", "ak_wrong").status_code for _ in range(7)]
    assert statuses == [401] * 5 + [429] * 2 and box.http("GET", "/v1/status").status_code == 200
    assert box.http("GET", f"/v1/status?key={box.owner_key}&api_key={box.owner_key}", headers={}).status_code == 401
    assert box.owner_key not in "".join(r.getMessage() for r in caplog.records if not r.name.startswith("httpx"))


def test_a_pairing_code_works_once_for_pairing_alone_and_not_when_old(box, monkeypatch):
    box.start()
    offered = json.loads(box.cli("pair", "tablet", "--scope", "run", "--json").stdout)
    assert offered["url"] == f"{box.client.url}/#pair={offered['code']}"
    assert box.http("GET", "/v1/status", offered["code"]).status_code == 401
    paired = box.http("POST", "/v1/pair", offered["code"].lower()).json()
    assert box.http("GET", "/v1/status", paired["key"]).json()["key"] == {"name": "tablet", "scopes": ["run"]}
    assert box.http("POST", "/v1/pair", offered["code"]).status_code == box.http("POST", "/v1/pair").status_code == 401
    from appliance.cli.keys import opened_keys

    monkeypatch.setenv("APPLIANCE_HOME", str(box.home.data))
    monkeypatch.setattr(keys, "PAIRING_SECONDS", -1)
    with opened_keys() as store:
        assert box.http("POST", "/v1/pair", store.offer("late", ["run"])).status_code == 401


def test_tls_from_the_owners_certificate(box):
    cert, key = box.home.config / "box.crt", box.home.config / "box.key"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=box -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    box.configure(server='listen = ["127.0.0.1:0"]\ntls_cert = "box.crt"\ntls_key = "box.key"')
    (url,) = [row["url"] for row in box.client.status()["listening"] if row["url"].startswith("https")]
    with Client(url, box.owner_key, ca=str(cert)) as client:
        assert client.runs() == []
    with Client(url, box.owner_key) as client, pytest.raises(ApplianceError, match="certificate"):
        client.runs()
    with pytest.raises(httpx2.TransportError):
        httpx2.get(url.replace("https", "http") + "/healthz", trust_env=False)


def test_metrics_count_runs_tokens_and_requests_for_any_key(box):
    run = box.run("Done.")
    text = box.http("GET", "/metrics", box.key("chat")).text
    found = {
        (s.name, *s.labels.values()): s.value for family in text_string_to_metric_families(text) for s in family.samples
    }
    assert found["appliance_runs", "done"] == 1 and found["appliance_request_seconds_count", "/v1/runs", "200"] == 1
    assert found["appliance_tokens_total", "completion", "main"] == 10 and run.id not in text

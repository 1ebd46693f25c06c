"""Who may call the review page's server."""

import http.client
import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness.processes import wait_until


@pytest.fixture
def server(box):
    box.create({"a": "1"}, shown={"a": "2"}, other={"secret": "3"})
    return box.review("shown")


def request(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    connection.request(method, path, body, headers)
    reply = connection.getresponse()
    return reply.status, reply.read(), reply.headers


def call(server, name, values=None, **headers):
    headers = {"Authorization": f"Bearer {server.token}"} | headers
    status, body, _ = request(server, "POST", f"/api/{name}", json.dumps(values), **headers)
    return status, json.loads(body)


def test_a_call_needs_the_token_this_host_and_this_origin(server):
    own = urlsplit(server.url).netloc
    assert call(server, "poll", Origin=f"http://{own}")[0] == 200
    assert call(server, "poll", Authorization="Bearer wrong")[0] == 401
    assert request(server, "POST", "/api/poll")[0] == 401
    assert call(server, "poll", Host="example.com")[0] == 403
    for origin in ["http://example.com", "null", "http://127.0.0.1:1", f"http://{own}.example.com"]:
        assert call(server, "poll", Origin=origin)[0] == 403
    assert request(server, "GET", "/", Host="example.com")[0] == 403


def test_only_a_post_is_a_call(server):
    for method in ["GET", "PUT", "OPTIONS"]:
        status, _, headers = request(
            server, method, "/api/undo", Authorization=f"Bearer {server.token}"
        )
        assert status == 405 and "access-control-allow-origin" not in headers


def test_the_page_has_a_strict_policy_and_no_secret(server, checkout):
    for file in (checkout / "src/web/page").iterdir():
        status, body, headers = request(server, "GET", f"/{file.name}")
        assert (status, body) == (200, file.read_bytes())
        policy = headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    assert request(server, "GET", "/../Cargo.toml")[0] == 404


def test_it_listens_on_the_loopback_address_alone(server):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", urlsplit(server.url).port))


def test_it_reaches_only_its_own_attempts_and_refuses_bad_calls(server):
    [attempt] = call(server, "poll")[1]["attempts"]
    assert call(server, "survey", {"workspace": attempt["id"]})[0] == 200
    for number in range(attempt["id"] + 5):
        assert number == attempt["id"] or call(server, "survey", {"workspace": number})[0] == 404
    assert call(server, "file", {"sides": {"workspace": attempt["id"]}, "key": "!"})[0] == 400
    assert call(server, "preview", [])[0] == 400
    assert call(server, "apply", {"draft": 1})[0] == 409


def test_the_browser_gets_a_link_that_works_once(box):
    box.create({})
    opener = box.dir / "bin/xdg-open"
    opener.parent.mkdir()
    opener.write_text(f'#!/bin/sh\necho "$1" > {box.dir}/opened\n')
    opener.chmod(0o755)
    box.set(PATH=f"{opener.parent}:{box.env['PATH']}")
    server = box.spawn_sandfs("review")
    server.url = server.stdout.readline().decode().strip()
    opened = wait_until(lambda: Path("opened").exists() and Path("opened").read_text().strip())
    token, code = server.url.split("#token=")[1], opened.split("#code=")[1]
    assert token not in opened
    assert request(server, "POST", "/api/session", "wrong")[0] == 401
    assert json.loads(request(server, "POST", "/api/session", code)[1]) == {"token": token}
    assert request(server, "POST", "/api/session", code)[0] == 401


def test_a_port_in_use_and_a_snapshot_are_refused(box, server):
    assert "give --port another" in box.error("review", "--port", str(urlsplit(server.url).port))
    box.sandfs("snapshot", "ws", "s")
    assert "is a snapshot" in box.error("review", "ws@s", status=2)

"""What both servers share: the guard, the limits on callers, the answers and the stop."""

import socket
import threading
from contextlib import contextmanager

import pytest
from fastapi import Request

from helpers import wait_until
from rexdet.core.errors import InputError
from rexdet.utils.web import limits
from rexdet.utils.web.answers import add_page, new_app
from rexdet.utils.web.site import Site
from sites import answer_to, begin_post, call, in_thread

TOKEN = {"Authorization": "Bearer s3cret"}


@contextmanager
def running(app=None, **options):
    app, site = app or new_app(), Site(**options)
    site.reading = threading.Event()

    @app.post("/length")
    async def length(request: Request, times: int = 1):
        site.reading.set()
        return times * len(await request.body())

    @app.get("/fail")
    async def fail(fault: str):
        raise {"user": InputError, "bug": KeyError}[fault]("the cause")

    with in_thread(site, lambda: site.run(app, "", most_bytes=1000, open_paths=["/fail"])):
        yield site


@pytest.fixture(scope="module")
def port():
    with running() as site:
        yield site.port


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:9", "[::1]:9"])
def test_loopback_is_called_by_any_of_its_names_and_from_its_own_page(port, host):
    answer = call(port, "/length", b"abc", {"Host": host, "Origin": f"http://{host}"})
    assert answer.json() == 3
    assert "default-src 'self'" in answer.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "host", ["other.test", "localhost.other.test", "127.0.0.1.other.test", "a@localhost", "", "["]
)
def test_another_sites_host_is_refused(port, host):
    call(port, "/length", b"abc", {"Host": host}).refused(403, "Host")


@pytest.mark.parametrize("origin", ["http://other.test", "null", "http://127.0.0.1:9", ""])
def test_another_sites_origin_is_refused(port, origin):
    call(port, "/length", b"abc", {"Origin": origin}).refused(403, "Origin")


def test_the_token_comes_as_a_header_or_in_the_address_and_then_as_a_cookie():
    with running(token="s3cret") as site:
        for wrong in ("", "Bearer", "Bearer s3cre", "Bearer é", "Basic s3cret"):
            call(site.port, "/length", b"", {"Authorization": wrong}).refused(401, "token")
        wrong = call(site.port, "/length?token=other", b"")
        assert (wrong.status, wrong.headers["Set-Cookie"]) == (401, None)
        assert call(site.port, "/length", b"", TOKEN).status == 200
        assert site.page_url == f"http://127.0.0.1:{site.port}/?token=s3cret"
        cookie, *rules = call(site.port, "/length?token=s3cret", b"").headers["Set-Cookie"].split()
        assert {"HttpOnly;", "SameSite=Strict"} <= set(rules)
        assert call(site.port, "/length", b"", {"Cookie": cookie}).status == 200
        call(site.port, "/length", b"", TOKEN | {"Host": "other.test"}).refused(403, "Host")
        assert call(site.port, "/fail?fault=user").status == 400  # an open path


def test_off_loopback_there_is_always_a_token_and_any_name_will_do():
    with running(host="0.0.0.0") as site:
        call(site.port, "/length", b"").refused(401, "token")
        headers = {"Authorization": f"Bearer {site.token}", "Host": "detector.test"}
        assert call(site.port, "/length", b"", headers).status == 200
        call(site.port, "/length", b"", headers | {"Origin": "http://other.test"}).refused(403)


def test_an_unusable_address_or_token_is_the_users_mistake(port):
    for options, cause in [
        ({"port": port}, "already in use"),
        ({"port": 70_000}, "0 to 65535"),
        ({"host": "a..b"}, "--host"),
        ({"token": "a;b"}, "ASCII"),
        ({"token": ""}, "ASCII"),
    ]:
        with pytest.raises(InputError, match=cause):
            Site(**options)


def test_every_failure_is_answered_with_its_cause_but_a_bug_keeps_it_for_the_log(port, caplog):
    call(port, "/fail?fault=user").refused(400, "the cause")
    call(port, "/length?times=x", b"").refused(422, "times", "integer")
    call(port, "/nothing").refused(404, "Not Found")
    call(port, "/fail?fault=bug").refused(500, "its log")
    wait_until(lambda: "KeyError" in caplog.text)


def test_a_body_over_the_limit_is_refused_however_it_is_sent(port):
    assert call(port, "/length", bytes(1000)).json() == 1000
    answer_to(begin_post(port, "/length", 1001)).refused(413, "1,001 bytes")
    call(port, "/length", iter([bytes(600)] * 2)).refused(413, "at least")
    call(port, "/length", bytes(20 * 2**20), {"Connection": "close"}).refused(413, "20 MB")


def test_a_caller_who_stalls_is_sent_away(port, monkeypatch):
    monkeypatch.setattr(limits, "PATIENCE", 0.2)
    answer_to(begin_post(port, "/length", 100, b"abc")).refused(408, "slowly")
    with socket.create_connection(("127.0.0.1", port), timeout=60) as caller:
        caller.sendall(b"GET / HTTP/1.1\r\nHost: loc")
        assert caller.recv(1) == b""


def test_a_stop_takes_nothing_new_and_answers_what_it_has_taken():
    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", site.port))

    with running() as site:
        caller = begin_post(site.port, "/length", 6, b"abc")
        assert site.reading.wait(60)
        site.stop()
        wait_until(is_closed)
        caller.sendall(b"def")
        assert answer_to(caller).json() == 6


def test_a_page_is_its_folders_own_files_and_no_others(tmp_path):
    (page := tmp_path / "page").mkdir()
    for name in ("page/index.html", "page/main.js", "page/notes.py", "outside.js"):
        (tmp_path / name).write_text(name)
    add_page(app := new_app(), page)
    with running(app) as site:
        assert call(site.port, "/").body == b"page/index.html"
        assert call(site.port, "/page/main.js").headers.get_content_type() == "text/javascript"
        for name in ("notes.py", "../outside.js", "..%2Foutside.js"):
            call(site.port, f"/page/{name}").refused(404)

import http.client
import re
import subprocess
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from browser import chromium
from live_bench import HIL, wait_for
from stored_runs import AWKWARD, awkward_rows, cut_run, run_with_progress

import hil
from hil.api import report
from hil.experiments.elm.experiment import Elm
from hil.reports import live

PATIENCE = 180.0


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def test_the_report_stands_alone_and_users_text_stays_text(browser, tmp_path):
    title = "</title><img src=x onerror=alert(1)>"
    result = hil.run("elm-iris", set=awkward_rows(tmp_path) | {"description": title})
    alone = report(result).rename("alone.html")
    browser.visit(alone.resolve().as_uri())
    assert browser.each("h1") == [title]
    assert "Finished on the sim back-end. This is not a measurement" in browser.each(".status")[0]
    scores = {row.split("\t")[0]: row for row in browser.each("#result > .wide tbody tr")}
    assert f"{result.metrics['accuracy']:.4f}" in scores["this bench"]
    assert f"{result.metrics['linear_twin_accuracy']:.4f}" in scores["its twin with γ = 0"]
    assert f"{result.metrics['no_optics_accuracy']:.4f}" in scores["no optics"]
    assert browser.each("img", "naturalWidth > 500") == [True] * 4
    assert set(browser.each("#data-confusion td:first-child", "textContent")) == set(AWKWARD)
    assert "numpy" in browser.each("#provenance")[0]
    assert browser.evaluate("document.scripts.length") == 0
    assert browser.evaluate("performance.getEntriesByType('resource').length") == 0
    assert browser.complaints() == []


def test_the_live_page_follows_a_run_from_another_process(browser, tmp_path):
    def shows(selector, text):
        wait_for(lambda: any(text in shown for shown in browser.each(selector)), PATIENCE)

    def look(stage, done, readings):
        if (stage.name, done) == ("rows", 2) and not watchers:
            command = [*HIL, "watch", "run", "--no-browser"]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            watchers.append(stack.enter_context(process))
            stack.callback(process.kill)
            browser.visit(re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0])
            assert browser.each("#status") == ["Running"]
            shows("#result", "No result yet")
            shows("#bench", "")
            browser.evaluate("document.getElementById('bench').open = true")
        elif (stage.name, done) == ("rows", 20):
            shows(".progress", "rows: 20 of 30")

    values, watchers = awkward_rows(tmp_path), []
    with ExitStack() as stack:
        watched = run_with_progress(values, "run", look)
        assert watched.error is None
        shows("#status", "Finished")
        shows("figcaption", "predicted class")
        assert set(browser.each("#data-confusion td:first-child", "textContent")) == set(AWKWARD)
        assert browser.each("#bench", "open") == [True]
        assert browser.evaluate("document.scripts.length") == 1
        assert browser.complaints() == []
        watchers[0].kill()
        shows("#offline", "no longer live")
    browser.visit("about:blank")
    browser.complaints()
    assert hil.load(watched).equals(hil.load(run_with_progress(values, "unwatched", None)))


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(Elm, "plots", lambda self, data: [])
    with live.Server(cut_run(awkward_rows(tmp_path), "run", "rows", 24).run) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def get(server, path="/", **headers):
    with closing(http.client.HTTPConnection(*server.server_address)) as link:
        link.request("GET", path, headers=headers)
        reply = link.getresponse()
        return reply.status, reply.read().decode(), reply.headers["ETag"]


def test_the_server_gives_only_the_page_and_only_on_loopback(server, command):
    assert server.server_address[0] == "127.0.0.1"
    assert get(server, Host="lab.invalid")[0] == 403
    assert get(server, "/run.sqlite")[0] == 404
    taken = command("watch", "run", "--port", server.server_port, "--no-browser")
    assert taken.status == 2
    assert "choose another --port" in taken.err
    Path("run").rename("moved")
    status, text, _ = get(server)
    assert status == 503
    assert "is not a run" in text


def test_an_unchanged_run_costs_nothing_and_a_watched_one_can_be_resumed(server):
    wait_for(lambda: "Result so far" in get(server)[1], PATIENCE)
    version = get(server)[2]
    assert get(server, **{"If-None-Match": version}) == (304, "", version)
    assert hil.resume("run").status == "finished"
    wait_for(lambda: "<h2>Result</h2>" in get(server)[1], PATIENCE)
    assert "resumed" in get(server)[1]
    assert {path.name for path in Path("run").glob("run.sqlite*")} == {"run.sqlite"}

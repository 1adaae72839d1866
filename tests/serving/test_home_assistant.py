import asyncio
import logging

import pytest
from home_assistant_mock import TOKEN, MockHomeAssistant
from pages import ROOT

import malgwi
from malgwi.core.errors import UsageError
from malgwi.serving.discovery import announce_wyoming, get_announced_address
from malgwi.serving.home_assistant import follower
from malgwi.serving.home_assistant.client import AuthenticationError, build_websocket_url
from malgwi.serving.home_assistant.follower import HomeFollower
from malgwi.serving.recognizer_loader import RecognizerLoader


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MALGWI_CACHE", str(tmp_path))
    with MockHomeAssistant({"light.a": "Lamp (left)", "switch.coffee_maker": None, "light.b": "💡"}) as home:
        home.aliases = {"light.a": [None, "kitchen light"]}
        home.areas, home.floors = [{"name": "Garage", "aliases": ["workshop"]}], [{"name": "Attic"}]
        home.triggers = ["[it is ]party time", "announce {message}", "broken (trigger"]
        yield home


def test_assist_grammar_gets_exposed_names_aliases_locations_and_triggers(home, caplog):
    snapshot = HomeFollower(home.url, TOKEN).load_initial_snapshot()
    recognizer = RecognizerLoader(malgwi.load("en"), {"grammar": "assist"}).load_recognizer(snapshot)
    expected = {
        "turn on lamp left": True,
        "turn off the coffee maker": True,
        "turn on the lights in the workshop": True,
        "it is party time": True,
        "announce <GARBAGE>": True,
        "unlock the safe": False,  # not exposed
        "unlock the coffee maker": False,  # not a lock
    }
    assert {text: bool(recognizer.grammar.tokens(text)) for text in expected} == expected
    assert snapshot.lists["floor"] == [{"in": "Attic"}]
    assert "broken (trigger" in caplog.text
    best = recognizer.recognize(ROOT / "examples/lights.wav").alternatives[0]
    assert (best.intent, best.text) == ("HassTurnOn", "turn on the kitchen light")


@pytest.mark.parametrize("is_reachable", [True, False])
def test_start_during_outage_uses_stored_snapshot(home, caplog, monkeypatch, is_reachable):
    expected = HomeFollower(home.url, TOKEN).load_initial_snapshot()
    home.core_state, home.names = "STARTING", {}
    if not is_reachable:
        monkeypatch.setattr(home, "_run_command", lambda connection, _: connection.close())
    assert HomeFollower(home.url, TOKEN).load_initial_snapshot() == expected
    assert ("is starting" if is_reachable else "Cannot reach") in caplog.text


def test_follower_reports_rename_and_reconnects_after_restart(home, monkeypatch):
    monkeypatch.setattr(follower, "DEBOUNCE_SECONDS", 0)
    monkeypatch.setattr(follower, "RETRY_INTERVAL_SECONDS", 0)

    async def run_scenario():
        snapshots = asyncio.Queue()

        async def get_next_names():
            return [entry["in"] for entry in (await snapshots.get()).lists["name"]]

        async with asyncio.timeout(30):
            task = asyncio.create_task(HomeFollower(home.url, TOKEN).follow_changes(snapshots.put))
            assert "Lamp (left)" in await get_next_names()
            home.rename_entity("light.a", "Desk lamp")
            assert "Desk lamp" in await get_next_names()
            home.names["light.a"] = "Floor lamp"
            await asyncio.to_thread(home.connections[0].close)
            assert "Floor lamp" in await get_next_names()
            task.cancel()

    asyncio.run(run_scenario())


def test_invalid_or_non_admin_token_is_an_error_and_is_never_logged(home, caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(AuthenticationError, match="refused the token"):
        HomeFollower(home.url, "expired-token").load_initial_snapshot()
    home.is_admin = False
    with pytest.raises(AuthenticationError, match="administrator"):
        HomeFollower(home.url, TOKEN).load_initial_snapshot()
    messages = [record.getMessage() for record in caplog.records if record.name != "websockets.server"]
    assert not [message for message in messages if "-token" in message]


def test_websocket_url_is_derived_from_base_url():
    assert build_websocket_url("https://ha.example:8123/") == "wss://ha.example:8123/api/websocket"
    assert build_websocket_url("ws://supervisor/core/websocket") == "ws://supervisor/core/websocket"
    for url in ("ha.example", "ftp://ha.example", "http://user:secret@ha.example", "http://ha.example:port"):
        with pytest.raises(UsageError, match="takes a URL"):
            build_websocket_url(url)


def test_zeroconf_announces_bound_port_and_logs_failure(monkeypatch, caplog):
    announcements = []

    class FailingAnnouncer:
        def __init__(self, port, name, host):
            announcements.append((port, name.startswith("malgwi-"), host))

        async def register_server(self):
            raise OSError("no multicast route")

    monkeypatch.setattr("wyoming.zeroconf.HomeAssistantZeroconf", FailingAnnouncer)
    asyncio.run(announce_wyoming(*get_announced_address(("0.0.0.0", 10300))))
    assert announcements == [(10300, True, None)]
    assert "no multicast route" in caplog.text

"""A loopback server with the commands of Home Assistant's WebSocket API that malgwi uses."""

import json
import threading
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

TOKEN = "test-access-token"


class MockHomeAssistant:
    """`names` maps each exposed entity's ID to its friendly name. The instance also has one unexposed entity."""

    def __init__(self, names):
        self.names, self.aliases, self.areas, self.floors, self.triggers = dict(names), {}, [], [], []
        self.core_state, self.is_admin, self.connections = "RUNNING", True, []
        self._subscriptions = []
        self._server = serve(self._handle_connection, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def __enter__(self):
        self._thread = threading.Thread(target=self._server.serve_forever)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._thread.join()

    def rename_entity(self, entity_id, name):
        self.names[entity_id] = name
        event = {"event_type": "entity_registry_updated", "data": {"action": "update", "entity_id": entity_id}}
        for connection, command in self._subscriptions:
            if command["event_type"] == event["event_type"]:
                with suppress(ConnectionClosed):
                    connection.send(json.dumps({"id": command["id"], "type": "event", "event": event}))

    def _handle_connection(self, connection):
        assert connection.request.path == "/api/websocket"
        self.connections.append(connection)
        with suppress(ConnectionClosed):
            connection.send(json.dumps({"type": "auth_required"}))
            if json.loads(connection.recv()) != {"type": "auth", "access_token": TOKEN}:
                connection.send(json.dumps({"type": "auth_invalid", "message": "Invalid access token or password"}))
                return
            connection.send(json.dumps({"type": "auth_ok"}))
            for command in map(json.loads, connection):
                fields = {"success": False, "error": {"code": "unauthorized"}}
                if self.is_admin or command["type"] == "get_config":
                    fields = {"success": True, "result": self._run_command(connection, command)}
                connection.send(json.dumps({"id": command["id"], "type": "result", **fields}))

    def _run_command(self, connection, command):
        if command["type"] == "subscribe_events":
            return self._subscriptions.append((connection, command))
        exposure = {entity_id: {"conversation": True} for entity_id in self.names}
        return {
            "get_config": {"state": self.core_state},
            "homeassistant/expose_entity/list": {"exposed_entities": exposure | {"lock.safe": {"cloud.alexa": True}}},
            "config/entity_registry/get_entries": {
                entity_id: {"aliases": self.aliases[entity_id]} if entity_id in self.aliases else None
                for entity_id in command.get("entity_ids", ())
            },
            "get_states": [
                {"entity_id": entity_id, "attributes": {"friendly_name": name} if name else {}}
                for entity_id, name in (self.names | {"lock.safe": "Safe"}).items()
            ],
            "config/area_registry/list": self.areas,
            "config/floor_registry/list": self.floors,
            "conversation/sentences/list": {"trigger_sentences": self.triggers},
        }[command["type"]]

"""The Wyoming server, the WebSocket and HTTP server, and the studio."""

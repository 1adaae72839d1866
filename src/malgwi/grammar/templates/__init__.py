"""The front end for Home Assistant's sentence templates, on hassil."""

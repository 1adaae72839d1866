"""The JSGF front end."""

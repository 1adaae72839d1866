"""Parsers for compact lookup tables written as strings, with many entries per line."""


def parse_table(text: str) -> dict[str, str]:
    """Parse ``a:에이 b:비`` into a dict. An underscore in a value becomes a space."""
    return {key: value.replace("_", " ") for key, value in (entry.split(":") for entry in text.split())}


def parse_list_table(text: str) -> dict[str, list[str]]:
    """Like `parse_table`, but each value is a list separated by slashes."""
    return {key: value.split("/") for key, value in parse_table(text).items()}

"""A made-up Home Assistant instance: its lists, and commands that its residents might say."""

from itertools import islice, product
from typing import Any

AREAS = [
    "kitchen",
    "living room",
    "bedroom",
    "bathroom",
    "office",
    "garage",
    "hallway",
    "dining room",
    "basement",
    "attic",
    "porch",
    "garden",
    "guest room",
    "nursery",
    "laundry room",
    "pantry",
    "patio",
    "study",
    "gym",
    "workshop",
    "balcony",
    "cellar",
    "den",
    "entrance",
    "library",
    "loft",
    "mud room",
    "play room",
    "shed",
    "sun room",
]
FLOORS = ["upstairs", "downstairs"]
DEVICE_DOMAINS = {
    **dict.fromkeys(["lamp", "ceiling light", "spotlight", "night light", "light strip"], "light"),
    **dict.fromkeys(["outlet", "heater", "humidifier"], "switch"),
    **dict.fromkeys(["speaker", "TV"], "media_player"),
    **dict.fromkeys(["humidity", "power meter"], "sensor"),
    "motion sensor": "binary_sensor",
    "ceiling fan": "fan",
    "shutter": "cover",
    "door": "lock",
    "thermostat": "climate",
}
COMMANDS = """\
what time is it
what's the date
turn on the kitchen lights
turn off the lights in the living room
turn on the bedroom lamp
turn off the office heater
switch off the garage ceiling light
set a timer for five minutes
set a timer for one hour and twenty minutes
cancel the timer
pause the timer
add ten minutes to the timer
set the brightness of the bedroom lamp to fifty percent
set the kitchen to red
set the temperature to twenty one degrees
what's the temperature in the bedroom
open the curtains in the living room
close the blinds in the office
lock the garage door
unlock the porch door
is the basement door locked
pause the kitchen speaker
next track
set the volume to thirty percent
turn the volume up
what's the weather like
turn off all the lights
turn on the fan in the bathroom
are any lights on in the hallway
never mind
""".splitlines()


def make_lists(entity_count: int = 500, *, has_domains: bool = True) -> dict[str, list[Any]]:
    """The lists of an instance with up to 510 entities, 30 areas and 2 floors."""
    names = [
        {"in": f"{area} {device}", "context": {"domain": domain} if has_domains else {}}
        for area, (device, domain) in islice(product(AREAS, DEVICE_DOMAINS.items()), entity_count)
    ]
    return {"name": names, "area": AREAS, "floor": FLOORS}

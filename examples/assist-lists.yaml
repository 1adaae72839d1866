# The names of one home, for Home Assistant's built-in sentences: --grammar assist --grammar assist-lists.yaml
language: en
lists:
  area:
    values: [kitchen, living room, bedroom]
  floor:
    values: [upstairs, downstairs]
  name:
    values:
      - {in: desk lamp, context: {domain: light}}
      - {in: (TV|television), out: TV, context: {domain: media_player}}
      - {in: front door, context: {domain: lock}}

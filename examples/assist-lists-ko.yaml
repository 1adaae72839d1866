# Home Assistant의 기본 문장에 쓸 이름들: -m ko --grammar assist --grammar assist-lists-ko.yaml
language: ko
lists:
  area:
    values: [거실, 안방, 주방]
  name:
    values:
      - {in: 스탠드, context: {domain: light}}
      - {in: (TV|텔레비전), out: TV, context: {domain: media_player}}
      - {in: 에어컨, context: {domain: climate}}

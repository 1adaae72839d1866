"""Time to compile a grammar with a slot of 10,000 names, relative to loading the program and a model."""

import argparse
import itertools
import random

import numpy as np
import soundfile

from benchmarks.harness import MALGWI_COMMAND, WORK_DIRECTORY, print_table, run_command

NAME_COUNT, REPEAT_COUNT = 10_000, 5
SYLLABLES = {
    "en": [
        "an",
        "bel",
        "cor",
        "dan",
        "el",
        "fer",
        "gar",
        "hol",
        "is",
        "jo",
        "kel",
        "lin",
        "mar",
        "nor",
        "pet",
        "ros",
        "son",
        "ton",
        "vic",
        "wen",
    ],
    "ko": list("김이박최정강조윤장임한오서신권황안송류홍민준영수현지우은진호성희"),
}
GRAMMARS = {
    "en": "public <call> = (call | phone) <name> {{who}} [please]; public <stop> = hang up; <name> = {};",
    "ko": "public <call> = <name>{{who}}에게 전화해 [줘]; public <stop> = 전화 끊어; <name> = {};",
}


def generate_names(language: str) -> list[str]:
    """Generate out-of-vocabulary names: two words in English, three syllables in Korean."""
    templates = {"en": ("{}{} {}{}{}", 5), "ko": ("{}{}{}", 3)}
    template, syllable_count = templates[language]
    combinations = list(itertools.product(SYLLABLES[language], repeat=syllable_count))
    return [template.format(*parts) for parts in random.Random(0).sample(combinations, NAME_COUNT)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--en", default=WORK_DIRECTORY / "librispeech.malgwi", help="a phone model; sentences.py writes one"
    )
    parser.add_argument("--ko", default=WORK_DIRECTORY / "pansori.malgwi")
    soundfile.write(silence := WORK_DIRECTORY / "silence.wav", np.zeros(1600), 16_000)
    rows = []
    for language, model in vars(parser.parse_args()).items():
        seconds = []
        for names in (generate_names(language)[:1], generate_names(language)):
            (grammar := WORK_DIRECTORY / "names.jsgf").write_text(GRAMMARS[language].format(" | ".join(names)), "utf-8")
            command = (*MALGWI_COMMAND, "recognize", "-m", model, "--grammar", grammar, silence, "--jobs", 1)
            seconds.append(run_command(*command, repeats=REPEAT_COUNT).seconds)
        load_seconds, compile_seconds = seconds[0], seconds[1] - seconds[0]
        rows.append(
            (language, f"{load_seconds:.2f} s", f"{compile_seconds:.2f} s", f"{compile_seconds / load_seconds:.1f}")
        )
    print_table(["Language", "Program, model and one name", "10,000 names more", "Ratio"], rows)


if __name__ == "__main__":
    main()

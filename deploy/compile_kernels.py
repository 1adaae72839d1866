"""Fills the kernel cache, so that a server starts without compiling. Usage: compile_kernels.py [MODEL]"""

import sys

import malgwi

SAMPLE_RATE = 16_000
ONE_SECOND_OF_SILENCE = bytes(2 * SAMPLE_RATE)


def compile_kernels(model_name: str) -> None:
    model = malgwi.load(model_name)
    for grammar in ("assist", ["ok"]):
        recognizer = malgwi.Recognizer(model, grammar)
        recognizer.engine.warm_up()
        recognizer.stream(SAMPLE_RATE).feed(ONE_SECOND_OF_SILENCE)
    malgwi.Spotter(model, ["computer"]).spot(ONE_SECOND_OF_SILENCE, SAMPLE_RATE)


if __name__ == "__main__":
    compile_kernels(sys.argv[1] if sys.argv[1:] else "en")

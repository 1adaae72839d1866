"""Tune the logit penalty of Korean keywords for one kind of model, and store it in the spotting calibration file.

    python -m scripts.fit_korean_spotting MODEL

The weights are fitted on English and are overconfident on Korean. The penalty is tuned on pansori/dev, so that keywords
absent from it have the same false alarm rate as English keywords.
"""

import math
import re
import sys
from dataclasses import replace

from scipy.special import logit

import malgwi
from benchmarks.experiment_utils import load_recordings
from malgwi.kws.calibration import load_calibration
from scripts.fit_spotting import MAX_FALSE_ALARMS_PER_HOUR, save_calibration
from scripts.spotting_data import sample_items

KEYWORD_COUNT = 600


def main() -> None:
    model, dev_recordings = malgwi.load(sys.argv[1]), load_recordings("pansori/dev")
    dev_text = "".join(recording.text for recording in dev_recordings).replace(" ", "")
    words = sorted({word for recording in load_recordings("pansori/train") for word in recording.text.split()})
    # A wake word shares neither its stem nor its ending with common words.
    distinct_words = [word for word in words if word[:2] not in dev_text and word[-2:] not in dev_text]
    absent_keywords = sample_items(
        [word for word in distinct_words if re.fullmatch("[가-힣]{3,5}", word)], KEYWORD_COUNT
    )
    spotter, calibration = malgwi.Spotter(model, absent_keywords, threshold=0.05), load_calibration(model)
    false_alarm_confidences = sorted(
        (detection.confidence for detections in spotter.spot_all(dev_recordings) for detection in detections),
        reverse=True,
    )
    max_false_alarm_count = int(
        MAX_FALSE_ALARMS_PER_HOUR
        * len(absent_keywords)
        * sum(recording.read().duration for recording in dev_recordings)
        / 3600
    )
    excess_logit = logit(
        [*false_alarm_confidences, *[spotter.threshold] * (max_false_alarm_count + 1)][max_false_alarm_count]
    ) - logit(calibration.threshold)
    save_calibration(
        model,
        replace(
            calibration,
            korean_logit_penalty=max(0.0, math.ceil(10 * (calibration.korean_logit_penalty + excess_logit)) / 10),
        ),
    )
    print(load_calibration(model).korean_logit_penalty)


if __name__ == "__main__":
    main()

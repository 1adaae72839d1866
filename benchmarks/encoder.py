"""Whole-word models on encoder features. Arguments select the parts to run: layers, kdigits, commands, auto."""

import sys

import numpy as np

from benchmarks.harness import (
    MALGWI_COMMAND,
    WORK_DIRECTORY,
    load_rows,
    parse_best_hypotheses,
    print_table,
    run_command,
    write_manifest,
)

WHISPER_TINY = "openai/whisper-tiny"


def train_model(rows, *options):
    run_command(
        *MALGWI_COMMAND,
        "train",
        write_manifest("encoder-train", rows),
        "-o",
        model := WORK_DIRECTORY / "encoder.malgwi",
        "--jobs",
        1,
        *options,
    )
    return model


def find_misrecognized(model, rows):
    result = run_command(
        *MALGWI_COMMAND, "recognize", "-m", model, write_manifest("encoder-test", rows), "--format", "json"
    )
    return [
        row for hypothesis, row in zip(parse_best_hypotheses(result), rows, strict=True) if hypothesis != row["text"]
    ]


def generate_folds(rows):
    speakers = sorted({row["speaker"] for row in rows})
    for test_speakers in zip(speakers[::2], speakers[1::2], strict=True):
        yield [[row for row in rows if (row["speaker"] in test_speakers) == is_test] for is_test in (False, True)]


def benchmark_kdigits():
    rows = load_rows("kdigits/all")
    error_count = sum(
        len(find_misrecognized(train_model(train, "--encoder", WHISPER_TINY), test))
        for train, test in generate_folds(rows)
    )
    print_table(
        ["", "Errors"],
        [("`kdigits`, unseen speakers", f"{error_count / len(rows):.1%} ({error_count} of {len(rows)})")],
    )


def benchmark_commands():
    model = train_model(load_rows("commands/train"), "--encoder", WHISPER_TINY)
    test = write_manifest("encoder-test", load_rows("commands/test") + load_rows("commands/unknown"))
    print(run_command(*MALGWI_COMMAND, "evaluate", "-m", model, test).output)


def benchmark_auto_recipe():
    """Train on three utterances of each digit by one speaker; test on that speaker and on the others."""
    train, test, table = load_rows("fsdd/train"), load_rows("fsdd/test"), []
    for speaker in sorted({row["speaker"] for row in train}):
        utterances, error_counts = [row for row in train if row["speaker"] == speaker][::15], []
        for recipe in ("words", "auto"):
            model = train_model(utterances, "--recipe", recipe)
            error_speakers = [row["speaker"] for row in find_misrecognized(model, test)]
            error_counts += [error_speakers.count(speaker), len(error_speakers) - error_speakers.count(speaker)]
        table.append((speaker, "adapted" in run_command(*MALGWI_COMMAND, "info", model).output, *error_counts))
    print_table(["", "From `en`", "`words`: own, of 50", "others, of 250", "`auto`: own", "others"], table)


def benchmark_layers():
    """Phone classification accuracy of LDA on single encoder layers and on pairs of layers."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    import malgwi
    from malgwi.augmentation.pipeline import Augmenter
    from malgwi.confidence.features.gop import map_pdfs_to_states
    from malgwi.features.front_end import FrontEnd
    from malgwi.nn.whisper.encoder import STRIDE, Encoder
    from malgwi.parallel.executor import create_executor
    from malgwi.training.neural.dataset import AugmentedDataset, PoolSpec
    from malgwi.training.neural.targets import compute_frame_targets

    aligner = malgwi.load("en")
    splits = [
        malgwi.read_data([write_manifest("layers", load_rows(f"librispeech/{split}"))]) for split in ("train", "dev")
    ]
    with create_executor(1) as executor:
        labeled_splits = [
            compute_frame_targets(splits[0][::30], aligner, executor),
            compute_frame_targets(splits[1][::10], aligner, executor),
        ]
    units = aligner.acoustic.units
    pdf_to_phone = units.first_state.searchsorted(map_pdfs_to_states(aligner.acoustic.tree, units.state_count), "right")
    augmenter, table = Augmenter.from_recordings(splits[0], [], 0, seed=0), []
    for size, depth in (("tiny", 4), ("base", 6)):
        encoder = Encoder.from_source(f"openai/whisper-{size}", tuple(range(1, depth + 1)))
        examples, datasets = AugmentedDataset(FrontEnd.for_network(encoder), augmenter, 0, None), []
        for inputs, pdfs, _ in (
            examples.load_pool(PoolSpec(0, split_index, utterances))
            for split_index, utterances in enumerate(labeled_splits)
        ):
            is_speech = pdfs[::STRIDE] > aligner.acoustic.units.background_pdf
            datasets.append(
                (inputs[is_speech].reshape(is_speech.sum(), depth, -1), pdf_to_phone[pdfs[::STRIDE][is_speech]])
            )
        accuracies = []
        for layers in ([2], [3], [4], [5], [6], [2, 3], [3, 4], [4, 5], [5, 6]):
            if layers[-1] > depth:
                accuracies.append("")
                continue
            train, dev = ((np.hstack([x[:, layer - 1] for layer in layers], dtype=np.float32), y) for x, y in datasets)
            accuracies.append(f"{LinearDiscriminantAnalysis('lsqr', 0.01).fit(*train).score(*dev):.1%}")
        table.append((size, *accuracies))
    print_table(["Layers", "2", "3", "4", "5", "6", "2,3", "3,4", "4,5", "5,6"], table)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("layers", "kdigits", "commands", "auto"):
        {
            "layers": benchmark_layers,
            "kdigits": benchmark_kdigits,
            "commands": benchmark_commands,
            "auto": benchmark_auto_recipe,
        }[name]()

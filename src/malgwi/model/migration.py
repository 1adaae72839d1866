"""Upgrades a model of an earlier format, in memory. Its file is not changed."""

from dataclasses import replace

from malgwi.model.components import ModelComponents


def migrate_format_1[Components: ModelComponents](model: Components) -> Components:
    """Give the classifiers default weights for the confidence features that format 2 added.

    In format 1, the mismatch score, the voice activity detector and the n-best posterior capped the classifiers'
    output, and there was no competitor search.
    """
    confidence_model, tolerance = model.confidence_model, model.confidence_model.mismatch_tolerance
    commands, sentences = (
        classifiers and classifiers.add_default_penalties(tolerance)
        for classifiers in (confidence_model.command_classifiers, confidence_model.sentence_classifiers)
    )
    confidence_model = replace(confidence_model, command_classifiers=commands, sentence_classifiers=sentences)
    return replace(model, confidence_model=confidence_model)

"""Run the benchmarks named, or all: `make benchmark ARGS="steps quality"`. Each prints a table of the docs."""

import sys

import commands
import features
import featurizing
import growth
import label_guard
import loop_quality
import loop_speed
import modes
import neighbours
import peaks
import predicting
import quality
import ranking_models
import scale
import scale_out
import serving
import steps
import training
import tricks
import wide
import workers

BENCHMARKS = {
    "steps": steps.main,
    "shapes": steps.shapes,
    "memory": steps.memory,
    "featurizing": featurizing.main,
    "serving": serving.main,
    "predicting": predicting.main,
    "linear": training.linear,
    "training": training.default,
    "wide": wide.main,
    "stores": features.stores,
    "featurizers": features.featurizers,
    "trainers": features.trainers,
    "calls": features.calls,
    "commands": commands.main,
    "growth": growth.main,
    "peaks": peaks.main,
    "quality": quality.against_vowpal_wabbit,
    "models": quality.models,
    "tasks": ranking_models.tasks,
    "attention": ranking_models.attention,
    "neighbours": neighbours.main,
    "encoders": quality.encoders,
    "modes": modes.quality,
    "meaning": modes.meaning,
    "widths": modes.widths,
    "mode-speed": modes.speed,
    "budgets": modes.budgets,
    "ranks": scale_out.ranks,
    "torchrec": scale_out.torchrec,
    "writers": scale_out.writers,
    "cluster": scale_out.cluster,
    "callers": scale_out.callers,
    "workers": workers.main,
    "loop-quality": loop_quality.main,
    "loop-speed": loop_speed.main,
    "guard-harm": label_guard.harm,
    "guard-alarms": label_guard.false_alarms,
    "sizes": scale.sizes,
    "tricks": tricks.main,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"There is no benchmark {min(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()

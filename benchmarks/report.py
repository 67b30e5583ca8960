"""The docs' tables and chart, from a run's JSON: python -m benchmarks.report JSON [CHART.svg]"""

import json
import sys
from pathlib import Path

SUFFIXES = {"": "papers' sizes", "_small": "small", "_large": "large"}


def by_case(results):
    cases = {}
    for entry in results["benchmarks"]:
        figures = entry["extra_info"] | {"seconds": entry["stats"]["median"]}
        cases.setdefault(entry["group"], {})[figures["variant"]] = figures
    return cases


def markdown(header, rows):
    if not rows:
        return []
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return ["\n".join(f"| {' | '.join(line)} |" for line in lines)]


def milliseconds(seconds):
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


def speed_row(name, published, compiled, vqafast):
    return [
        f"`{name}`",
        *(milliseconds(variant["seconds"]) for variant in (published, compiled, vqafast)),
        f"{published['seconds'] / vqafast['seconds']:.1f}x",
        f"**{compiled['seconds'] / vqafast['seconds']:.2f}x**",
        *(f"{variant['peak_bytes'] / 1e6:.1f}" for variant in (compiled, vqafast)),
        f"{vqafast['floor_seconds'] / vqafast['seconds']:.0%}",
    ]


def activation_row(name, compiled, vqafast, **_):
    held = compiled["activation_bytes"], vqafast["activation_bytes"]
    return [f"`{name}`", *(f"{size / 1e6:.1f}" for size in held), f"**{held[1] / held[0]:.2f}**"]


def epoch_row(name, vqafast):
    ready = vqafast["steps"] * vqafast["step_seconds"]
    return [
        f"`{name}`",
        f"{vqafast['steps']} x {milliseconds(vqafast['step_seconds'])} ms",
        f"{vqafast['seconds']:.3g} s",
        f"**{vqafast['seconds'] / ready - 1:+.1%}**",
        f"{vqafast['seconds_waiting'] / vqafast['seconds']:.1%}",
    ]


def sharing_row(name, vqafast):
    times = vqafast["unshared_seconds"], vqafast["seconds"]
    return [
        f"`{name.removeprefix('sharing_')}`",
        *map(milliseconds, times),
        f"**{times[0] / times[1]:.2f}x**",
    ]


def full_size_row(name, vqafast):
    spans = "start_up_seconds", "training_seconds", "scoring_seconds", "seconds"
    return [f"`{name}`", str(vqafast["epochs"]), *(f"{vqafast[span]:.3g} s" for span in spans)]


def launch_rows(name, variants):
    return [[f"`{name}`", shape, milliseconds(one["seconds"])] for shape, one in variants.items()]


def with_rivals(cases):
    return {
        name: variants
        for name, variants in cases.items()
        if variants.keys() == {"published", "compiled", "vqafast"}
    }


def tables(results):
    machine, cases = results["machine_info"], by_case(results)
    description = (
        "{device}, {precision}, torch {torch}, Triton {triton}, questions from {questions}. "
        f"Measured limits: {machine['flops_per_second'] / 1e9:,.0f} GFLOP/s and "
        f"{machine['bytes_per_second'] / 1e9:,.0f} GB/s."
    ).format(**machine)
    speeds = markdown(
        [
            "Case",
            *(f"{variant} ms" for variant in ("published", "compiled", "vqafast")),
            *("vs published", "vs compiled", "compiled MB", "vqafast MB", "floor / time"),
        ],
        [speed_row(name, **variants) for name, variants in with_rivals(cases).items()],
    )
    activations = markdown(
        ["Case", "compiled activations, MB", "vqafast activations, MB", "Share"],
        [
            activation_row(name, **variants)
            for name, variants in with_rivals(cases).items()
            if "step" in name and "activation_bytes" in variants["vqafast"]
        ],
    )
    epochs = markdown(
        ["Case", "Steps on ready inputs", "Epoch", "Longer by", "Waiting for data"],
        [epoch_row(name, **variants) for name, variants in cases.items() if "epoch" in name],
    )
    sharing = markdown(
        ["Case", "vqafast without sharing, ms", "With it, ms", "Gain from sharing"],
        [sharing_row(name, **variants) for name, variants in cases.items() if "sharing" in name],
    )
    full_size = markdown(
        ["Case", "Epochs", "Start-up", "Training", "Scoring", "Median epoch"],
        [
            full_size_row(name, **variants)
            for name, variants in cases.items()
            if "full_size" in name
        ],
    )
    launches = markdown(
        ["Sweep", "Shape", "ms"],
        [row for name in cases if "launch" in name for row in launch_rows(name, cases[name])],
    )
    return "\n\n".join(
        [description, *speeds, *activations, *epochs, *sharing, *full_size, *launches]
    )


def draw_chart(results, path):
    import matplotlib.pyplot as plt

    cases = with_rivals(by_case(results))
    names = [name for name in cases if not name.endswith(("_small", "_large"))][::-1]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "vqafast"})
    figure, panels = plt.subplots(1, 3, figsize=(10, 4.8), sharex=True, sharey=True, layout="tight")
    for panel, (suffix, title) in zip(panels, SUFFIXES.items(), strict=True):
        present = [name for name in names if name + suffix in cases]
        ratios = [
            cases[name + suffix]["compiled"]["seconds"] / cases[name + suffix]["vqafast"]["seconds"]
            for name in present
        ]
        colours = ["#1f6feb" if name.startswith("step") else "#9fb8d8" for name in present]
        bars = panel.barh(present, [ratio - 1 for ratio in ratios], left=1, color=colours)
        panel.bar_label(bars, [f"{ratio:.2f}x" for ratio in ratios], padding=2)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=title, xscale="log", xlim=(0.25, 50))
        panel.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(
        "Times faster than torch.compile, on {device} in {precision}".format(
            **results["machine_info"]
        )
    )
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    loaded = json.loads(Path(sys.argv[1]).read_text())
    print(tables(loaded))
    for chart in sys.argv[2:]:
        draw_chart(loaded, chart)

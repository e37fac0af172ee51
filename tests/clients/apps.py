"""Uses a client of ONNX Runtime as its own manual does, and saves the results: apps.py APP FILE.npz [ARGUMENT]

Nothing here knows of Tenon.
"""

import sys

import numpy as np

RATE = 16000


def speech_like():
    """Vowels from a wavering pitch and moving formants, between two silences."""
    time = np.arange(3 * RATE) / RATE
    pitch = 120 + 25 * np.sin(2 * np.pi * 1.3 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    formants = [550 + 220 * np.sin(2 * np.pi * 2.1 * time), 1500 + 550 * np.sin(2 * np.pi * 1.7 * time), 2600]
    voice = sum(
        np.sin(harmonic * phase) / (1 + ((harmonic * pitch - formant) / 70) ** 2) / rank
        for harmonic in range(1, 30)
        for rank, formant in enumerate(formants, 1)
    )
    voice *= 0.2 * (0.55 - 0.45 * np.cos(2 * np.pi * 4 * time))
    sound = np.concatenate([np.zeros(RATE), voice, np.zeros(RATE)])[: 512 * 156]
    return np.float32(sound + np.random.default_rng(1).normal(0, 1e-3, len(sound)))


def spans(timestamps):
    return [[span["start"], span["end"]] for span in timestamps]


def silero_vad():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sound = torch.from_numpy(speech_like())
    model = load_silero_vad(onnx=True)
    return {
        "spans": spans(get_speech_timestamps(sound, model)),
        "chances": model.audio_forward(sound, RATE),
        "chances_of_two_at_8k": model.audio_forward(torch.stack([sound[::2], sound[1::2].flip(0)]), RATE // 2),
        "chances_in_opset_15": load_silero_vad(onnx=True, opset_version=15).audio_forward(sound, RATE),
        "chances_in_one_call": load_silero_vad(sequence=True).audio_forward(sound.numpy()),
    }


def faster_whisper():
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    return {"spans": spans(get_speech_timestamps(speech_like())), "chances": get_vad_model()(speech_like())}


def piper_voice(path):
    from piper import PiperVoice, SynthesisConfig

    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = PiperVoice.load(path).synthesize("A tenon fits a mortise. It holds.", without_noise)
    return {f"sentence_{index}": chunk.audio_float_array for index, chunk in enumerate(chunks)}


def piper_diacritics():
    from piper.hebrew import NakdimonDiacritizer
    from piper.tashkeel import TashkeelDiacritizer

    return {
        "arabic": TashkeelDiacritizer()("ذهب الولد إلى المدرسة"),
        "hebrew": NakdimonDiacritizer()("הילד הלך לבית הספר"),
    }


def magika():
    from pathlib import Path

    from magika import Magika

    files = [Path(__file__), Path(__file__).with_name("environment.yml"), Path(__file__).parents[2] / "dev"]
    results = Magika().identify_paths(files)
    return {"labels": [str(result.output.label) for result in results], "scores": [result.score for result in results]}


if __name__ == "__main__":
    app, file, *arguments = sys.argv[1:]
    results = globals()[app](*arguments)
    np.savez(file, runtime=sys.modules["onnxruntime"].get_build_info(), **results)

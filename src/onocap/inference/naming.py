"""A transcriber's onomatopoeia for a sound that appeared or disappeared."""

from dataclasses import replace
from functools import cached_property

from onocap.audio.io import SAMPLE_RATE, Waveform
from onocap.data.items import ONOMATOPOEIA
from onocap.errors import InputError
from onocap.inference.loading import ModelSource, get_builtin_directory, prepare_model
from onocap.inference.predict import predict
from onocap.inference.results import Change
from onocap.inference.source_separation import separate_source
from onocap.models.base import AudioToTextModel
from onocap.text.kana import Phonemes, has_kana, to_kana, to_romaji


class SoundNamer:
    """Names sounds with `transcriber`, or else, if `use_builtin`, only the non-periodic ones.

    For those, the built-in transcriber is nearer to listeners than the built-in captioner's rules.
    """

    def __init__(self, transcriber: ModelSource | None, use_builtin: bool) -> None:
        self.transcriber = prepare_model(transcriber, clips_per_item=1) if transcriber else None
        self.use_builtin = use_builtin
        if self.transcriber and ONOMATOPOEIA not in self.transcriber.target_names:
            raise InputError("the transcriber has no Japanese words, which captions need")

    @cached_property
    def builtin_transcriber(self) -> AudioToTextModel:
        return prepare_model(get_builtin_directory(1), clips_per_item=1)

    def rename_sound(
        self, caption: str, change: Change, before: Waveform, after: Waveform
    ) -> tuple[str, Change]:
        """Return `caption` and `change` with the transcriber's word, where it can give one."""
        word, evidence = change.onomatopoeia, change.evidence
        is_in_band = not evidence.band_hz or evidence.band_hz[0] < 0.45 * SAMPLE_RATE
        has_transcriber = self.transcriber or (
            self.use_builtin and change.category == "non_periodic"
        )
        if not (
            has_transcriber and word and is_in_band and change.change in ("appeared", "disappeared")
        ):
            return caption, change
        mixture, background = (before, after) if change.change == "disappeared" else (after, before)
        source = separate_source(mixture, background, evidence, change.category == "stationary")
        phonemes = transcribe_segment(self.transcriber or self.builtin_transcriber, source)
        new_word = (to_kana if has_kana(word) else to_romaji)(phonemes) or word
        quote = '"' * (f'"{word}"' in caption)  # so that a short word does not match inside another
        caption = caption.replace(quote + word + quote, quote + new_word + quote)
        return caption, replace(change, onomatopoeia=new_word)


def transcribe_segment(transcriber: AudioToTextModel, waveform: Waveform) -> Phonemes:
    ((best,),) = predict(transcriber, [[transcriber.frontend.extract(waveform)]], ONOMATOPOEIA)
    return tuple(best.text.split())

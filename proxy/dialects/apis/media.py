"""The image, speech and transcription APIs."""

from msgspec.structs import replace

from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json, as_objects, as_text
from proxy.dialects.parser import RequestTraits, ResponseParser
from proxy.dialects.request_body import parse_json_or_form

_TEXT_FORMATS = ("text", "srt", "vtt")


class MediaParser(ResponseParser):
    token_fields = ()

    def read_media(self, holder: Json, field: str) -> None:
        """Note whether a part of the answer holds its media, as base64 in `field`, or only links to it."""
        self.note_error(holder)
        url = as_text(holder.get("url"))
        inline = url.startswith("data:")
        self.outputs[0].other |= inline or bool(as_text(holder.get(field)).strip())
        # What a signed URL leads to is gone after a while, so the reply is not the whole answer.
        self.unreadable |= bool((url and not inline) or holder.get("urls") or holder.get("expires_at"))


class ImagesParser(MediaParser):
    """A stream has a `completed` event for each image, so none of them is sure to be its last."""

    def read_body(self, body: Json) -> None:
        self.complete = isinstance(body.get("data"), list)
        for holder in (body, *as_objects(body.get("data"))):
            self.read_media(holder, "b64_json")

    def read_event(self, kind: str, event: Json) -> None:
        self.note_id(event)
        if kind.endswith(".completed"):
            self.complete = self.finished = True
            self.read_media(event, "b64_json")
        elif kind.endswith((".partial_image", ".text_chunk")):
            self.complete = self.finished = False
        # Of two different reports, nothing says whether the later one includes the earlier.
        self.note_usage(event, final=self.complete and self.usage in ({}, event.get("usage")))


class SpeechParser(MediaParser):
    terminal_types = frozenset({"speech.audio.done"})
    reads_raw = True

    def read_raw(self, head: bytes, content_type: str, asked: RequestTraits) -> None:
        text = head.isascii() and head.decode().strip().isprintable()
        self.complete = not (head and text and content_type.lower().startswith(("text/", "application/json")))
        self.outputs[0].other = bool(head)

    def read_body(self, body: Json) -> None:
        self.complete = "audio" in body
        self.read_media(body, "audio")

    def read_event(self, kind: str, event: Json) -> None:
        self.note_id(event)
        self.read_media(event, "audio")
        self.complete = kind in self.terminal_types
        self.note_usage(event, final=self.complete)


class TranscriptionsParser(MediaParser):
    terminal_types = frozenset({"transcript.text.done"})
    reads_raw = True

    def read_raw(self, head: bytes, content_type: str, asked: RequestTraits) -> None:
        self.complete = asked.wants_raw
        self.outputs[0].other = bool(head.removeprefix(b"WEBVTT").strip())

    def read_body(self, body: Json) -> None:
        self.complete = isinstance(body.get("text"), str)
        self.outputs[0].text.add(body.get("text"))

    def read_event(self, kind: str, event: Json) -> None:
        self.note_id(event)
        self.outputs[0].text.add(event.get("delta") or event.get("text"))
        self.complete = kind in self.terminal_types
        self.note_usage(event, final=self.complete)


def _speech_traits(body: Json, traits: RequestTraits) -> RequestTraits:
    if body.get("stream_format") == "sse":
        return replace(traits, stream=True)
    # Raw audio arrives bit by bit too, so `stream` does not say which of the two is wanted.
    return replace(traits, stream=None) if traits.stream else traits


def _transcription_traits(body: Json, traits: RequestTraits) -> RequestTraits:
    return replace(traits, wants_raw=body.get("response_format") in _TEXT_FORMATS)


IMAGES = Dialect("images", ImagesParser, media=True)
SPEECH = Dialect("audio/speech", SpeechParser, media=True, own_traits=_speech_traits)
TRANSCRIPTIONS = Dialect(
    "audio/transcriptions",
    TranscriptionsParser,
    media=True,
    own_traits=_transcription_traits,
    parse=parse_json_or_form,
)

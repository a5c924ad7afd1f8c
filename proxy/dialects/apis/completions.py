"""The legacy completions API."""

from proxy.dialects.apis.choices import ChoicesTally
from proxy.dialects.dialect import Dialect
from proxy.dialects.jsontext import Json
from proxy.dialects.renaming.passages import in_choices
from proxy.dialects.tally import Output


class CompletionsTally(ChoicesTally):
    def read_choice(self, choice: Json, output: Output, *, streamed: bool) -> None:
        output.text.add(choice.get("text"))


COMPLETIONS = Dialect(
    "completions",
    CompletionsTally,
    limit_fields=("max_tokens",),
    format_paths=(("response_format",),),
    places=in_choices,
)
